import json

import pytest


@pytest.fixture
def panel(tscomplete):
    sizes = ("--series", 30, "--steps", 240, "--rank", 3, "--step", "1h", "--period", "1d")
    return tscomplete("simulate", *sizes, "--observed", 0.6, "--sigma-xi", 0.3).stdout


@pytest.mark.parametrize("flags", [(), ("--select", "holdout", "--trend-only")])
def test_the_rank_matches_that_of_complete(tscomplete, tmp_path, panel, flags):
    selected = json.loads(tscomplete("select-rank", "--json", *flags, stdin=panel).stdout)
    tscomplete("complete", "--report", "run.json", *flags, stdin=panel)
    report = json.loads((tmp_path / "run.json").read_text())
    assert selected["rank"] == report["rank"] == 3
    assert selected["criterion"] == report["criterion"]


def test_the_table_marks_the_rank_and_the_plot_is_drawn(tscomplete, tmp_path, panel):
    output = tscomplete("select-rank", "--plot", "rank.svg", stdin=panel).stdout
    assert [line.split()[0] for line in output.splitlines() if "<- chosen" in line] == ["3"]
    assert "periodic over 1d, τ = 24" in output
    assert "<svg" in (tmp_path / "rank.svg").read_text()


def test_selecting_max_rank_gives_a_warning(tscomplete, panel):
    process = tscomplete("select-rank", "--max-rank", 2, "--json", stdin=panel)
    assert len(json.loads(process.stdout)["criterion"]) == 2
    assert "--max-rank" in process.stderr


def test_a_table_with_too_few_observations_is_rejected(tscomplete):
    assert "3 observations" in tscomplete("select-rank", stdin="time,a\n1,5\n2,\n3,7\n", code=1).stderr
