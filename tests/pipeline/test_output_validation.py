import os
from pathlib import Path

import pytest

from tscomplete_cli.errors import UsageError
from tscomplete_cli.pipeline.options import CompletionOptions
from tscomplete_cli.pipeline.output_validation import open_command_outputs


@pytest.fixture
def check_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").touch()
    Path("link.csv").symlink_to("in.csv")
    Path("twin.csv").hardlink_to("in.csv")

    def check_paths(**files):
        flags = {name: Path(path) for name, path in ({"output": "out.csv"} | files).items()}
        with open_command_outputs(CompletionOptions.from_flags(flags), Path("in.csv")):
            pass
        assert sorted(os.listdir()) == ["in.csv", "link.csv", "twin.csv"]

    return check_paths


@pytest.mark.parametrize(
    "files",
    [
        {"report": "in.csv"},
        {"fills": "link.csv"},
        {"fills": "twin.csv"},
        {"fills": "in.csv", "output": "in.csv"},
        {"fills": "in.csv", "keep": "in.csv"},
        {"fills": "out.csv"},
        {"fills": "x", "report": "./x"},
        {"keep": "out.csv"},
        {"keep": "x", "report": "x"},
        {"basis": "out.csv"},
        {"factors": ".", "output": "U.csv"},
        {"factors": "x", "report": "x"},
    ],
)
def test_a_file_with_two_roles_is_rejected(check_paths, files):
    with pytest.raises(UsageError, match="the same file"):
        check_paths(**files)


@pytest.mark.parametrize(
    "files",
    [
        {"output": "in.csv"},
        {"output": "link.csv"},
        {"keep": "x", "fills": "x"},
        {"output": os.devnull, "report": os.devnull},
        {"factors": "new"},
    ],
)
def test_safe_outputs_pass_and_the_check_creates_no_file(check_paths, files):
    check_paths(**files)
