import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tscomplete_cli.cli.app import run_command

ROOT = Path(__file__).parent.parent
SCRIPTS = Path(sysconfig.get_path("scripts"))


@pytest.fixture(scope="session")
def environment():
    """A user's environment: the executable is on the path, output is buffered, code is cached."""
    unset = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "FORCE_COLOR", "NO_COLOR")
    return {name: value for name, value in os.environ.items() if name not in unset} | {
        "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}",
        "COLUMNS": "80",
    }


@pytest.fixture
def tscomplete(tmp_path, environment):
    """Runs the real executable in `tmp_path`, and checks its exit code.

    The result's `stdout` and `stderr` are text, unless `stdin` is bytes.
    """

    def run(*args, stdin="", code=0, **options):
        result = subprocess.run(
            [SCRIPTS / "tscomplete", *map(str, args)],
            input=stdin,
            capture_output=True,
            encoding="utf-8" if isinstance(stdin, str) else None,
            cwd=tmp_path,
            env=environment,
            check=False,
            **options,
        )
        assert result.returncode == code, result.stderr
        return result

    return run


@pytest.fixture
def run_in_process(tmp_path, monkeypatch):
    """Runs `complete --quiet` in `tmp_path` without a subprocess. An error is raised."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: run_command(["complete", *map(str, args), "--quiet"])


@pytest.fixture
def sensors(tmp_path):
    """A copy of the first example in `tmp_path`."""
    return Path(shutil.copy(ROOT / "examples/data/sensors.csv", tmp_path))
