"""The Typer application. Each subcommand's parameters are generated from its option declarations."""

import inspect
import sys
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Annotated, Any

import typer

from tscomplete_cli import __version__
from tscomplete_cli.cli.command import Command
from tscomplete_cli.errors import UsageError
from tscomplete_cli.options import BOOLEAN, HelpGroup, Option, to_flag

# Each names a module of the `commands` package that defines COMMAND.
COMMAND_NAMES = ["complete", "inspect", "evaluate", "select-rank", "simulate", "bound"]

_DESCRIPTION = """Fill the gaps in CSV and Parquet panels of time series.

\b
  tscomplete complete sensors.csv -o filled.csv
  tscomplete complete --help

Data goes to standard output or -o, and messages to standard error. Exit codes: 0 success, 1 input or
system error, 2 usage error, 3 --max-missing or --max-error exceeded.
"""
_FLAG_COLUMN_WIDTH = 25


def run_command(args: list[str]) -> None:
    """Run the command line `args`. Errors are raised, not printed."""
    app = typer.Typer(
        help=_DESCRIPTION,
        # Formatting the help with Rich takes longer than filling a small file.
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(_handle_global_options)
    # To start faster, only the requested command is built. Help and completion need all of them.
    for name in [name for name in COMMAND_NAMES if [name] == args[:1]] or COMMAND_NAMES:
        _add_command(app, name, import_module(f"{__package__}.commands.{name.replace('-', '_')}").COMMAND)
    # Typer converts values with pydantic, most of which it never uses. Lazy imports skip that part.
    sys.set_lazy_imports("all")
    try:
        job = app(args, prog_name="tscomplete", standalone_mode=False)
    finally:
        sys.set_lazy_imports("normal")
    # After --help or --version, Typer returns an exit code instead of a job.
    if callable(job):
        # A reader of the main output, such as `head`, may close the pipe early. That is not an error.
        with suppress(BrokenPipeError):
            job()


def _handle_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    if version:
        print(f"tscomplete {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise UsageError("missing command; for example, run 'tscomplete complete sensors.csv'")


def _add_command(app: typer.Typer, name: str, command: Command) -> None:
    def create_job(*, input: str | None = None, help: bool, **arguments: Any) -> partial[None]:
        values = {
            name: command.options[name].parse_value(name, text, is_text=True)
            for name, text in arguments.items()
            if text not in (None, False)
        }
        if input is not None:
            values["input"] = input
        return partial(command.run, values)

    def print_help(context: typer.Context, value: bool) -> None:
        if value and not context.resilient_parsing:
            with suppress(BrokenPipeError):
                print(_format_help(command, context), end="")
            raise typer.Exit

    parameter = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    help_option = typer.Option(False, "-h", "--help", is_eager=True, callback=print_help, help="Show the help.")
    parameters = [parameter("help", default=help_option, annotation=bool)]
    if command.takes_input:
        parameters.append(parameter("input", default=typer.Argument(None), annotation=str))
    parameters += [parameter(name, **_to_typer_option(name, option)) for name, option in command.options.items()]
    create_job.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    app.command(name, help=command.run.__doc__, add_help_option=False)(create_job)


def _to_typer_option(name: str, option: Option) -> dict[str, Any]:
    """Return a parameter's default and annotation. Values stay text, so that `option` validates them."""
    flags = filter(None, (option.short_flag, to_flag(name)))
    if option.value_type is BOOLEAN:
        return {"default": typer.Option(False, *flags, help=option.help), "annotation": bool}
    choices = list(option.value_type.choices)
    return {
        "default": typer.Option(None, *flags, help=option.help, autocompletion=(lambda: choices) if choices else None),
        "annotation": tuple[str, str] if option.is_pair else list[str] if option.is_repeatable else str,
    }


def _format_help(command: Command, context: typer.Context) -> str:
    """Return help with examples and option groups. Typer supports groups only through Rich."""
    formatter = context.make_formatter()
    formatter.write_usage(context.command_path, "[INPUT] [OPTIONS]" if command.takes_input else "[OPTIONS]")
    context.command.format_help_text(context, formatter)
    with formatter.section("Examples"):
        formatter.write("".join(f"  {example}\n" for example in command.examples))
    for group in HelpGroup:
        if rows := [_format_help_row(*item) for item in command.options.items() if item[1].group is group]:
            with formatter.section(group):
                formatter.write_dl(rows, col_max=_FLAG_COLUMN_WIDTH)
    return formatter.getvalue()


def _format_help_row(name: str, option: Option) -> tuple[str, str]:
    flags = ", ".join(filter(None, (option.short_flag, to_flag(name))))
    text = option.help
    if option.value_type is not BOOLEAN and option.default not in (None, ()):
        text = f"{text.removesuffix('.')} (default {option.default})."
    metavar = option.metavar or "|".join(option.value_type.choices)
    return f"{flags} {metavar}".strip(), text + " Repeatable." * option.is_repeatable
