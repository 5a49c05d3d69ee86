"""Prints reference.md from the help: `python docs/make_reference.py > docs/reference.md`."""

import os
import subprocess
import sys

from tscomplete_cli.cli.app import COMMAND_NAMES


def get_help(*command):
    return subprocess.check_output(
        [sys.executable, "-m", "tscomplete_cli", *command, "--help"],
        env=os.environ | {"COLUMNS": "100"},
        encoding="utf-8",
    )


print("# Reference\n\nThe help of every command, as `docs/make_reference.py` prints it.")
print(f"\n```text\n{get_help()}```")
for name in COMMAND_NAMES:
    print(f"\n## {name}\n\n```text\n{get_help(name)}```")
