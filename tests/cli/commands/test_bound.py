import json

import pytest

SIZES = ("bound", "--series", 1000, "--tau", 100, "--rank", 9, "--observations", 300_000)


def test_text_output_states_that_the_bound_is_trivial(tscomplete):
    output = tscomplete(*SIZES, "--steps", 1000, "--target", 0.01, "--sobolev", 2, 10).stdout
    for text in ("1177.83", "above the trivial one", "c_3.4", "2830", "N_opt", "1,963,800"):
        assert text in output
    assert max(map(len, output.splitlines())) <= 80


def test_json_reports_the_source_of_each_input(tscomplete):
    result = json.loads(tscomplete(*SIZES, "--m0", 2, "--json").stdout)
    assert (result["sources"]["m0"], result["sources"]["phi"]) == ("given", "assumed")
    assert (result["constants"]["c_6.1"], result["trivial_bound"]) == (64, 16)


def test_a_table_gives_estimates_that_a_flag_overrides(tscomplete):
    panel = tscomplete("simulate", "--series", 40, "--steps", 200, "--rank", 2).stdout
    result = json.loads(tscomplete("bound", "--json", "--v-xi", 3, stdin=panel).stdout)
    expected = {
        "series": (40, "counted"),
        "tau": (20, "estimated"),
        "rank": (2, "estimated"),
        "v_xi": (3, "given"),
        "phi": (1, "assumed"),
    }
    assert {name: (result["inputs"][name], result["sources"][name]) for name in expected} == expected


@pytest.mark.parametrize(("args", "flag"), [(SIZES[:-2], "--observations"), ((*SIZES, "--period", 7), "--period")])
def test_a_missing_or_unused_flag_is_named(tscomplete, args, flag):
    assert flag in tscomplete(*args, code=2).stderr
