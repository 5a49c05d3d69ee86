"""The `simulate` pipeline: samples a panel, adds a time column, and writes it with its true values."""

from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from tscomplete_cli.durations import SECONDS_PER_DAY, SECONDS_PER_MONTH, parse_duration
from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.files.transaction import check_writable, is_stream, open_transaction
from tscomplete_cli.memory_limits import check_memory
from tscomplete_cli.panel import Floats, Grid
from tscomplete_cli.pipeline.options import OutputOptions, SimulationOutputOptions
from tscomplete_cli.pipeline.output_validation import STDOUT_DESCRIPTOR, check_distinct_files
from tscomplete_cli.tables.arrays import to_arrow, to_nullable_arrow
from tscomplete_cli.tables.file_formats import resolve_output_format
from tscomplete_cli.tables.generated_tables import write_generated_table
from tscomplete_cli.theory.options import Simulation
from tscomplete_cli.theory.simulation import generate_panel

_DEFAULT_START = "2024-01-01"
_DEFAULT_STEP = "1h"
_MIN_DAYS_PER_MONTH = 28


def write_simulation(simulation: Simulation, options: SimulationOutputOptions, output_options: OutputOptions) -> None:
    paths = {"-o": output_options.output, "--truth": options.truth, "--trend": options.trend}
    check_distinct_files(paths | {"-o": output_options.output or STDOUT_DESCRIPTOR})
    for path in paths.values():
        resolve_output_format(path)  # Rejects the name of a format that is not written.
        check_writable(path)
    try:
        check_memory(simulation.series, simulation.steps)
    except InputError:
        raise InputError("the panel would not fit in memory; lower --series or --steps") from None
    times, step_seconds = _build_time_column(options, simulation.steps)
    for period in simulation.period:
        if parse_duration(period, "--period")[1] and not step_seconds:
            raise UsageError(f"--period {period} is a duration, so it needs a --step such as 1h")
    with open_transaction(paths.values()) as outputs:
        panel = generate_panel(simulation, Grid(np.arange(simulation.steps), step_seconds=step_seconds))
        for path, values in ((options.truth, panel.complete_values), (options.trend, panel.trend)):
            if path:
                with outputs.open_atomic_writer(path) as sink:
                    format = resolve_output_format(path) or output_options.format
                    write_generated_table(_build_table(times, values, output_options.decimals), sink, format)
        if output_options.output is None or is_stream(output_options.output):
            # A process that reads the panel from a pipe may open --truth as soon as the panel ends.
            outputs.commit()
        with outputs.open_atomic_writer(output_options.output, is_table=True) as sink:
            format = resolve_output_format(output_options.output, output_options.format)
            write_generated_table(_build_table(times, panel.observations, output_options.decimals), sink, format)
        outputs.commit()


def _build_table(times: pa.Array, values: Floats, decimals: int | None) -> pa.Table:
    if decimals is not None:
        values = values.round(decimals)
    names = [f"s{number}" for number in range(1, len(values) + 1)]
    return pa.Table.from_arrays([times, *map(to_nullable_arrow, values)], ["time", *names])


def _build_time_column(options: SimulationOutputOptions, step_count: int) -> tuple[pa.Array, float | None]:
    """Return the time column, and the step in seconds, which is None for integer times."""
    amount, unit = parse_duration(options.step or (_DEFAULT_STEP if options.start else 1), "--step")
    if unit is None:
        if options.start or amount < 1 or amount % 1 or amount * step_count > np.iinfo(np.int64).max:
            raise UsageError(f"--step must be a duration such as 15min or 1d, got {options.step!r}")
        return to_arrow(int(amount) * np.arange(1, step_count + 1)), None
    start, step_seconds = _parse_start_time(options.start or _DEFAULT_START), amount * unit
    naive_start = start.replace(tzinfo=None)
    if not 1e-6 <= step_seconds <= (datetime.max - naive_start).total_seconds() / step_count:
        raise UsageError(f"--step {options.step} is under 1us, or runs past the year 9999; change it")
    origin = np.datetime64(naive_start, "us")
    if unit < SECONDS_PER_MONTH:
        timestamps = origin + np.arange(step_count) * np.timedelta64(round(step_seconds * 1e6), "us")
    elif start.day > _MIN_DAYS_PER_MONTH or round(step_seconds / SECONDS_PER_MONTH, 6) % 1:
        raise UsageError("a --step in months needs whole months, and a --start on day 1 to 28")
    else:
        month = origin.astype("datetime64[M]")
        step = np.timedelta64(round(step_seconds / SECONDS_PER_MONTH), "M")
        timestamps = month + np.arange(step_count) * step + (origin - month)
    microseconds = timestamps.astype(np.int64)
    times = to_arrow(microseconds).cast(pa.timestamp("us", "UTC" if start.tzinfo else None))
    dates_only = not start.tzinfo and not (microseconds % round(SECONDS_PER_DAY * 1e6)).any()
    return times.cast(pa.date32()) if dates_only else times, step_seconds


def _parse_start_time(text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        start = datetime.fromisoformat(text)
        return start.astimezone(UTC) if start.tzinfo else start
    raise UsageError(f"--start must be an ISO time such as 2024-01-01T06:00, got {text!r}")
