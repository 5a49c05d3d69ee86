import io
import json

import numpy as np
import pyarrow as pa
import pytest

from tscomplete_cli.missing_data.gaps import sample_gap_mask
from tscomplete_cli.pipeline import complete
from tscomplete_cli.pipeline.evaluate import evaluate_table
from tscomplete_cli.pipeline.options import CompletionOptions, HoldoutOptions
from tscomplete_cli.tables.reader import read_arrow_table


def generate_cycles(series=4, steps=480):
    """Daily cycles with white noise of standard deviation 0.3."""
    rng = np.random.default_rng(0)
    cycle = 3 * np.sin(np.arange(steps) * np.pi / 12 + rng.random((series, 1)))
    return (20 + cycle + rng.normal(0, 0.3, cycle.shape)).round(2)


def add_gaps(values, pattern):
    return np.where(sample_gap_mask(values.shape, pattern, 0.2, np.random.default_rng(1)), np.nan, values)


def format_csv(values):
    header = ",".join(["step", *(f"s{index}" for index in range(len(values)))])
    text, rows = io.StringIO(), np.vstack([np.arange(values.shape[1]), values]).T
    np.savetxt(text, rows, "%.6g", ",", header=header, comments="")
    return text.getvalue().replace("nan", "")


def evaluate_values(values, pattern=None, **flags):
    options = CompletionOptions.from_flags(flags)
    columns = {f"s{index}": pa.array(row, from_pandas=True) for index, row in enumerate(values)}
    return evaluate_table(read_arrow_table(pa.table(columns), options.read_options), options, HoldoutOptions(pattern))


def test_truth_scores_the_fills_that_complete_writes(tscomplete, tmp_path):
    truth = generate_cycles()
    observations = add_gaps(truth, "outages")
    (tmp_path / "truth.csv").write_text(format_csv(truth))
    written = tscomplete("complete", stdin=format_csv(observations)).stdout
    error = np.loadtxt(io.StringIO(written), delimiter=",", skiprows=1).T[1:] - truth
    process = tscomplete("evaluate", "--truth", "truth.csv", "--json", stdin=format_csv(observations))
    result = json.loads(process.stdout)
    assert result["cells"] == np.isnan(observations).sum()
    for series, errors, gaps in zip(result["series"], error, np.isnan(observations), strict=True):
        metrics = series["methods"]["tscomplete"]
        assert metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors[gaps] ** 2)))
        assert metrics["bias"] == pytest.approx(errors[gaps].mean())


@pytest.mark.parametrize("pattern", ["points", "outages"])
def test_rmse_is_near_the_noise_level_and_below_linear_interpolation(pattern):
    truth = generate_cycles()
    methods = evaluate_values(add_gaps(truth, pattern))["methods"]
    assert methods["tscomplete"]["rmse"] * truth.std() == pytest.approx(0.3, rel=0.2)
    assert methods["tscomplete"]["rmse"] < methods["linear"]["rmse"] < methods["last_value"]["rmse"]
    assert 0.8 < methods["tscomplete"]["coverage"] < 0.98


def test_scored_observations_are_held_out_of_the_fit(monkeypatch):
    values, holdout_counts, impute_panel = add_gaps(generate_cycles(), "points"), [], complete.impute_panel

    def count_and_impute(training_values, *args):
        holdout_counts.append(np.count_nonzero(np.isnan(training_values) & ~np.isnan(values)))
        return impute_panel(training_values, *args)

    monkeypatch.setattr(complete, "impute_panel", count_and_impute)
    assert evaluate_values(values, trend_only=True)["cells"] == sum(holdout_counts) > 0


def test_selection_options_limit_what_is_scored():
    result = evaluate_values(generate_cycles(), "outages", trend_only=True, columns=("s1",), max_gap="4")
    assert [series["name"] for series in result["series"]] == ["s1"]
    assert {row["length"] for row in result["by_length"]} <= {"2", "3-4", "edge"}


def test_outliers_and_a_constant_series_do_not_affect_the_rmse():
    values = add_gaps(generate_cycles(), "points")
    clean_rmse = evaluate_values(values, trend_only=True)["methods"]["tscomplete"]["rmse"]
    values[0, [50, 170, 400]] = [900, 1500, 700]
    values[3] = values[3] * 0 + 0.1
    contaminated_rmse = evaluate_values(values, trend_only=True)["methods"]["tscomplete"]["rmse"]
    assert contaminated_rmse == pytest.approx(clean_rmse, rel=0.15)


def test_a_gap_too_long_to_imitate_gets_a_warning():
    values = generate_cycles()
    values[0, :300] = np.nan
    (warning,) = evaluate_values(values, trend_only=True, edges="both")["warnings"]
    assert warning.startswith("100% of the missing cells")


def test_text_output_and_plot(tscomplete, tmp_path):
    table = format_csv(add_gaps(generate_cycles(30, 96), "points"))
    output = tscomplete("evaluate", "--trend-only", "--plot", "errors.svg", stdin=table).stdout
    assert max(map(len, output.splitlines())) <= 80
    for expected_text in ("linear interpolation", "By length of gap", "90% intervals", "10 more series"):
        assert expected_text in output
    assert "seasonal mean" in (tmp_path / "errors.svg").read_text()


@pytest.mark.parametrize(
    ("args", "code", "expected_text"),
    [
        (["--pattern", "holes"], 2, "points, outages or blackouts"),
        (["--pattern", "points", "--truth", "same.csv"], 2, "omit one"),
        (["--plot", "errors.bmp"], 2, ".png"),
        (["--truth", "same.csv"], 1, "no observation in any gap"),
        ([], 1, "too few observations"),
    ],
)
def test_invalid_options_and_input_are_rejected(tscomplete, tmp_path, args, code, expected_text):
    table = format_csv(np.array([[1.5, 2.5, np.nan, 1.5]]))
    (tmp_path / "same.csv").write_text(table)
    assert expected_text in tscomplete("evaluate", *args, stdin=table, code=code).stderr
