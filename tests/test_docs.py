"""Runs the examples in the documentation, and checks its links and field lists."""

import json
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT

README = ROOT / "README.md"
TUTORIAL = ROOT / "docs/tutorial.md"
RECIPES = ROOT / "docs/recipes.md"
MANUAL_PAGES = sorted(ROOT.glob("docs/*.md"))
EXAMPLE_DIRECTORY = ROOT / "examples/data"
STEP_COUNT = 14 * 24

# For the shell example under each heading: the row count and missing cell count of the files that match each pattern.
# In a fill log, `original` is empty for every gap.
EXPECTED_TABLES = {
    (README, "Usage"): {"filled.csv": (STEP_COUNT, 85), "fills.csv": (52, 52), "rooms.csv": (4 * STEP_COUNT, 0)},
    (RECIPES, "Cron"): {"filled.csv": (STEP_COUNT, 0), "fills.csv": (137, 137)},
    (RECIPES, "Multiple imputation"): {"draw*.csv": (5 * STEP_COUNT, 0)},
    (RECIPES, "Backtests"): {"first_ten_days.csv": (240, 0)},
    (RECIPES, "By series"): {"filled.csv": (STEP_COUNT, 0)},
    (RECIPES, "By time"): {"parts/*/*.parquet": (STEP_COUNT, 0)},
}


def find_code_blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.M | re.S)


def remove_code_blocks(markdown):
    return re.sub(r"^```.*?^```", "", markdown, flags=re.M | re.S)


def read_section(page, heading):
    """Return the text from `heading` to the next heading of level 2 or deeper."""
    return re.search(rf"^##+ {heading}\n(.*?)(?=^##|\Z)", page.read_text(), re.M | re.S)[1]


def find_links(markdown):
    """Return the (path, anchor) of each relative link. Either can be empty."""
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", remove_code_blocks(markdown))


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", remove_code_blocks(page.read_text()), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def collect_field_names(value):
    if isinstance(value, dict):
        return set(value).union(*map(collect_field_names, value.values()))
    return set().union(*map(collect_field_names, value)) if isinstance(value, list) else set()


def read_table(path):
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)


@pytest.fixture
def clone_directory(tmp_path, monkeypatch):
    """The working directory, with a copy of examples/."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run_shell(clone_directory, environment):
    """Run a script that must succeed without a warning, and return its standard output."""

    def run_script(script):
        command = ["bash", "-euo", "pipefail", "-c", script]
        result = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=False)
        assert result.returncode == 0, result.stderr
        assert "warning" not in result.stderr
        return result.stdout

    return run_script


@pytest.mark.parametrize(("page", "heading"), EXPECTED_TABLES, ids=[heading for _, heading in EXPECTED_TABLES])
def test_shell_example_fills_cells(clone_directory, run_shell, page, heading):
    (script,) = find_code_blocks(read_section(page, heading), "sh")
    run_shell(script)
    for pattern, expected_counts in EXPECTED_TABLES[page, heading].items():
        table = pd.concat(map(read_table, clone_directory.glob(pattern)))
        assert (len(table), table.isna().sum(axis=None)) == expected_counts, pattern


def test_duckdb_recipe_aggregates_complete_days(run_shell):
    (script,) = find_code_blocks(read_section(RECIPES, "DuckDB"), "sh")
    run_shell(script)
    assert pd.read_csv("daily.csv")["hours"].tolist() == [24] * 14


def test_every_shell_example_of_the_readme_and_recipes_is_tested():
    tested_sections = [*EXPECTED_TABLES, (RECIPES, "DuckDB"), (README, "Installation")]
    tested_text = "".join(read_section(*section) for section in tested_sections)
    scripts = find_code_blocks(README.read_text() + RECIPES.read_text(), "sh")
    assert set(scripts) == set(find_code_blocks(tested_text, "sh"))


@pytest.mark.parametrize(
    ("page", "example"),
    [("README.md", "sensors.csv"), ("docs/recipes.md", "sensors.csv"), ("docs/python.md", "rooms.parquet")],
)
def test_python_example_fills_every_gap_and_keeps_observations(clone_directory, page, example):
    input_values = read_table(EXAMPLE_DIRECTORY / example).select_dtypes("number").to_numpy()
    observed_mask = ~np.isnan(input_values)
    assert not observed_mask.all()
    code_blocks = find_code_blocks((ROOT / page).read_text(), "python")
    assert code_blocks
    namespace = {}
    for code in code_blocks:
        exec(code, namespace)
        filled = namespace.pop("filled")
        frame = filled.to_pandas() if isinstance(filled, pa.Table) else pd.DataFrame(filled)
        output_values = frame.select_dtypes("number").to_numpy()
        assert np.isfinite(output_values).all()
        np.testing.assert_array_equal(output_values[observed_mask], input_values[observed_mask])


def test_tutorial_shows_the_output_of_its_commands(clone_directory, run_shell):
    transcript = "".join(find_code_blocks(TUTORIAL.read_text(), "console"))
    for command_and_output in re.split(r"^\$ ", transcript, flags=re.M)[1:]:
        command, _, expected_output = command_and_output.partition("\n")
        assert run_shell(command) == expected_output, command
    assert pd.read_csv("filled.csv").notna().all(axis=None)
    assert (clone_directory / "fills.png").read_bytes().startswith(b"\x89PNG")


def test_data_quality_page_shows_the_output_of_its_commands(run_shell):
    (transcript,) = find_code_blocks((ROOT / "docs/data-quality.md").read_text(), "console")
    for command_and_output in re.split(r"^\$ ", transcript, flags=re.M)[1:]:
        command, _, expected_output = command_and_output.partition("\n")
        assert run_shell(command) == expected_output, command


def test_tutorial_shows_the_errors_that_evaluate_reports(run_shell):
    section = read_section(TUTORIAL, "Estimate the error")
    command = re.search(r"`(tscomplete evaluate .*?)`", section)[1]
    methods = json.loads(run_shell(f"{command} --json"))["methods"]
    errors = [f"{methods[name]['rmse']:.2f}" for name in ("tscomplete", "linear", "last_value", "seasonal_mean")]
    assert re.findall(r"\| ([\d.]+) \|$", section, re.M) == errors


def test_ci_runs_the_two_setup_commands_of_the_readme():
    commands = [script for script in find_code_blocks(README.read_text(), "sh") if "pip install" in script]
    assert len(commands) == 2
    assert all(command in (ROOT / ".ci/run").read_text() for command in commands)


def test_reference_matches_the_help(environment):
    command = [sys.executable, ROOT / "docs/make_reference.py"]
    expected = subprocess.check_output(command, env=environment, encoding="utf-8")
    hint = "run: python docs/make_reference.py > docs/reference.md"
    assert (ROOT / "docs/reference.md").read_text() == expected, hint


@pytest.mark.parametrize("example", ["sensors.csv", "rooms_long.csv", "rooms.parquet"])
def test_every_report_field_and_fill_log_column_is_documented(run_in_process, tmp_path, example):
    run_in_process(EXAMPLE_DIRECTORY / example, "--report", "run.json", "--fills", "fills.csv", "-o", "out")
    report = json.loads((tmp_path / "run.json").read_text())
    names = collect_field_names(report) | set(pd.read_csv("fills.csv").columns)
    documented_names = set(re.findall(r"`([\w-]+)`", (ROOT / "docs/report.md").read_text()))
    assert names - documented_names <= set(report["input"]["id_columns"])
    assert report["cells"]["filled"] > 0


def test_readme_lists_every_page():
    listed_pages = {ROOT / path for path, _ in find_links(read_section(README, "Documentation"))}
    assert listed_pages == {*MANUAL_PAGES, ROOT / "CHANGELOG.md"}


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *MANUAL_PAGES], ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for path, anchor in find_links(page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_example_data_matches_its_script(clone_directory):
    data_directory = clone_directory / "examples/data"
    shutil.rmtree(data_directory)
    data_directory.mkdir()
    runpy.run_path("examples/make_data.py", run_name="__main__")
    for example in EXAMPLE_DIRECTORY.glob("*.csv"):
        assert (data_directory / example.name).read_bytes() == example.read_bytes()
    # The bytes of a Parquet file include the version of pyarrow.
    assert pq.read_table(data_directory / "rooms.parquet") == pq.read_table(EXAMPLE_DIRECTORY / "rooms.parquet")
