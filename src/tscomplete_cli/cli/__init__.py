"""The command line: flags, help, messages and exit codes. Only this package imports Typer and Rich."""

from tscomplete_cli.cli.main import main

__all__ = ["main"]
