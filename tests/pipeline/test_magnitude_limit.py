import json
import math

import pytest

from tscomplete_cli.cli.app import run_command
from tscomplete_cli.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def write_table(path, amplitude, *, has_gaps=True):
    """Write a small series `x`, and a series `y` that alternates between `amplitude` and its negative."""
    lines = ["t,x,y"]
    for step in range(96):
        cell = "" if has_gaps and step % 17 == 5 else amplitude * (-1) ** (step // 3)
        lines.append(f"{step},{math.cos(step * math.pi / 6):.3f},{cell}")
    path.write_text("\n".join(lines) + "\n")
    return str(path)


@pytest.mark.parametrize(
    ("command", "amplitude", "limit"), [("evaluate", 1.7e308, 1e150), ("bound", 1.7e308, 1e50), ("bound", -1e60, 1e50)]
)
def test_error_names_the_series_and_the_limit(tmp_path, command, amplitude, limit):
    with pytest.raises(InputError) as error:
        run_command([command, write_table(tmp_path / "input.csv", amplitude)])
    expected = f"series 'y' has the value {amplitude}, and {command} supports magnitudes up to {limit};"
    assert str(error.value).startswith(expected)


def test_limit_applies_to_true_values(tmp_path):
    truth = write_table(tmp_path / "truth.csv", 1.7e308, has_gaps=False)
    with pytest.raises(InputError, match="series 'y'"):
        run_command(["evaluate", write_table(tmp_path / "input.csv", 1), "--truth", truth])


def test_errors_are_finite_at_the_limit(tmp_path, capsys):
    truth = write_table(tmp_path / "truth.csv", 1e150, has_gaps=False)
    run_command(["evaluate", write_table(tmp_path / "input.csv", 1e150), "--truth", truth, "--json"])
    (series,) = json.loads(capsys.readouterr().out)["series"]
    assert series["methods"]["linear"]["rmse"] == pytest.approx(1e150, rel=0.5)


def test_inspect_reports_the_largest_floats_without_warnings(tmp_path, capsys):
    run_command(["inspect", write_table(tmp_path / "input.csv", 1.7e308), "--json"])
    output, messages = capsys.readouterr()
    series = json.loads(output)["series"][1]
    assert (series["min"], series["max"], series["missing"], messages) == (-1.7e308, 1.7e308, 6, "")
