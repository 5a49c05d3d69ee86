"""The entry point of `python -m tscomplete_cli`."""

from tscomplete_cli.cli import main

main()
