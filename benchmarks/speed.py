"""Time whole processes, including start-up and file I/O, and print the ratios to the peers.

The two commands alternate, and the fastest run of each counts. The `paper` and `panels` jobs need
R with the softImpute and data.table packages. The `scale` and `long` jobs need about 12 GB of
memory. Exits 1 if a ratio or a peak memory misses its target. Requires the `benchmark` extra.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness import TSCOMPLETE, add_panels_argument, create_parser, print_row, print_table, run_tscomplete
lazy import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq
lazy from cases import extract_values, load_cases

type Command = Sequence[object]

# These variables would restrict BLAS, or make Python compile its modules on every run.
EXCLUDED_VARIABLE_PREFIXES = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(EXCLUDED_VARIABLE_PREFIXES)}
SENSOR_FLAGS = (
    *("--period", 24, "--rank", 5, "--ar", 0.9, "--sigma-eps", 1, "--sigma-xi", 0.2),
    *("--start", "2020-01-01", "--step", "1h", "--pattern", "outages", "--observed", 0.8),
)
PANDAS_SCRIPT = """
import sys, pandas
pandas.read_csv(sys.argv[1], index_col=0).interpolate(limit_direction="both").to_csv(sys.argv[2])
"""


class ResourceUsage(NamedTuple):
    seconds: float
    peak_gigabytes: float


class JobResult(NamedTuple):
    description: str
    measurement: str
    target: str
    meets_target: bool


def measure_command(command: Command) -> ResourceUsage:
    arguments = list(map(str, command))
    start_time = time.perf_counter()
    process = subprocess.Popen(arguments, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"command failed: {' '.join(arguments)}")
    return ResourceUsage(time.perf_counter() - start_time, usage.ru_maxrss * 1024 / 1e9)


def measure_minimum_times(commands: Sequence[Command], repeat_count: int) -> list[float]:
    """Run `commands` alternately, and return the minimum seconds of each."""
    rounds = [[measure_command(command).seconds for command in commands] for _ in range(repeat_count)]
    return list(map(min, zip(*rounds, strict=True)))


def compare_times(description: str, times: Sequence[float], peer_name: str, target_speedup: float) -> JobResult:
    seconds, peer_seconds = times
    speedup = peer_seconds / seconds
    measurement = f"{seconds:.2f} s, {peer_name} {peer_seconds:.2f} s: {speedup:.2f}×"
    return JobResult(description, measurement, f"{target_speedup}×", speedup >= target_speedup)


def run_in_subprocess[Result](function: Callable[..., Result], *arguments: object) -> Result:
    """A child inherits its parent's peak memory, so inputs must be built in another process."""
    with ProcessPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()


@dataclass(frozen=True)
class SpeedBenchmark:
    panel_directory: Path | None
    rscript: str
    decimals: int | None
    working_directory: Path

    def measure_paper(self) -> Iterator[JobResult]:
        rank = 9
        model_flags = ("--period", 100, "--rank", rank)
        for step_count, target_speedup in ((1_000, 5), (10_000, 10)):
            source = self._simulate_panel(".csv", 1000, step_count, *model_flags, "--observed", 0.3)
            commands = (
                self._build_complete_command(source, *model_flags, "--trend-only"),
                self._build_soft_impute_command(source, rank),
            )
            description = f"The paper's, T = {step_count:,}"
            yield compare_times(description, measure_minimum_times(commands, 3), "softImpute", target_speedup)

    def measure_panels(self) -> Iterator[JobResult]:
        sources = run_in_subprocess(write_cases, self.panel_directory, self.working_directory)
        times = [
            measure_minimum_times((self._build_complete_command(source), self._build_soft_impute_command(source)), 1)
            for source in sources
        ]
        means = list(map(statistics.geometric_mean, zip(*times, strict=True)))
        yield compare_times(f"{len(sources)} accuracy cases", means, "tuned softImpute", 2)

    def measure_pandas(self) -> Iterator[JobResult]:
        for series_count, step_count, repeat_count in ((6, 240, 9), (200, 50_000, 2)):
            source = self._simulate_panel(".csv", series_count, step_count, *SENSOR_FLAGS)
            commands = (
                self._build_complete_command(source),
                (sys.executable, "-c", PANDAS_SCRIPT, source, self.working_directory / "peer.csv"),
            )
            description = f"{series_count} × {step_count:,}, CSV"
            yield compare_times(description, measure_minimum_times(commands, repeat_count), "pandas", 1)

    def measure_startup(self) -> Iterator[JobResult]:
        bound = ("bound", "--series", 1000, "--tau", 100, "--rank", 9, "--observations", 300_000)
        for arguments in (("--help",), ("--version",), bound):
            commands = (TSCOMPLETE, *arguments), (sys.executable, "-c", "import typer")
            seconds, import_seconds = measure_minimum_times(commands, 9)
            overhead = seconds - import_seconds
            measurement = f"{overhead:.3f} s over `import typer`"
            yield JobResult(f"`{arguments[0]}`", measurement, "0.1 s", overhead <= 0.1)

    def measure_scale(self) -> Iterator[JobResult]:
        for shapes in (((1_000, 10_000), (1_000, 100_000)), ((2_000, 5_000), (20_000, 5_000))):
            sources = (self._simulate_panel(".parquet", *shape, *SENSOR_FLAGS) for shape in shapes)
            small, large = (measure_command(self._build_complete_command(path)) for path in sources)
            growth = large.seconds / small.seconds
            yield JobResult(
                "{:,} × {:,}, Parquet".format(*shapes[1]),
                f"{large.peak_gigabytes:.2f} GB, {large.seconds:.0f} s: "
                f"{growth:.1f}× the time for a tenth of the cells",
                "4 GB, 12×",
                large.peak_gigabytes < 4 and growth <= 12,
            )

    def measure_long(self) -> Iterator[JobResult]:
        wide_path = self._simulate_panel(".parquet", 1000, 62_500, *SENSOR_FLAGS)
        long_path = self.working_directory / "long.parquet"
        row_count = run_in_subprocess(write_shuffled_long_table, wide_path, long_path)
        usage = measure_command(self._build_complete_command(long_path, "--add-rows"))
        yield JobResult(
            f"{row_count:,} shuffled rows of Parquet, `--add-rows`",
            f"{usage.peak_gigabytes:.2f} GB, {usage.seconds:.0f} s",
            "6 GB",
            usage.peak_gigabytes < 6,
        )

    def _simulate_panel(self, suffix: str, series_count: int, step_count: int, *flags: object) -> Path:
        path = self.working_directory / f"input{suffix}"
        if self.decimals is not None:
            flags = (*flags, "--decimals", self.decimals)
        run_tscomplete("simulate", "--series", series_count, "--steps", step_count, *flags, "-o", path)
        return path

    def _build_complete_command(self, source: Path, *flags: object) -> Command:
        output = self.working_directory / f"output{source.suffix}"
        return TSCOMPLETE, "complete", source, "-o", output, "--quiet", *flags

    def _build_soft_impute_command(self, source: Path, *arguments: object) -> Command:
        script = Path(__file__).with_name("soft_impute.R")
        return self.rscript, script, source, self.working_directory / "peer.csv", *arguments


JOBS = {
    "paper": SpeedBenchmark.measure_paper,
    "panels": SpeedBenchmark.measure_panels,
    "pandas": SpeedBenchmark.measure_pandas,
    "startup": SpeedBenchmark.measure_startup,
    "scale": SpeedBenchmark.measure_scale,
    "long": SpeedBenchmark.measure_long,
}


def write_cases(panel_directory: Path | None, output_directory: Path) -> list[Path]:
    """Write each case of the accuracy benchmark as CSV, and return the paths."""
    paths = []
    for case in load_cases(panel_directory):
        paths.append(output_directory / f"{case.panel_name}-{case.pattern}.csv")
        case.write_training_table(paths[-1])
    return paths


def write_shuffled_long_table(wide_path: Path, long_path: Path) -> int:
    """Write one (time, sensor, value) row per observation, in random order. Return the count."""
    table = pq.read_table(wide_path)
    values = extract_values(table)
    cell_indices = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))
    step_indices, series_indices = np.unravel_index(cell_indices, values.shape)
    columns = {
        "time": table[0].take(step_indices),
        "sensor": pa.array(table.column_names[1:]).take(series_indices),
        "value": values.take(cell_indices),
    }
    pq.write_table(pa.table(columns), long_path)
    return len(cell_indices)


def main() -> int:
    parser = create_parser(__doc__)
    add_panels_argument(parser)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS), help="default: all")
    parser.add_argument("--decimals", type=int, help="round the simulated inputs (default: no)")
    parser.add_argument("--rscript", default="Rscript", help="the Rscript executable")
    arguments = parser.parse_args()
    meets_all_targets = True
    print_table(["Job", "Measurement", "Target"])
    with tempfile.TemporaryDirectory() as directory:
        benchmark = SpeedBenchmark(arguments.panels, arguments.rscript, arguments.decimals, Path(directory))
        for job_name in arguments.only:
            for description, measurement, target, meets_target in JOBS[job_name](benchmark):
                print_row([description, measurement, target + ("" if meets_target else ", missed")])
                meets_all_targets &= meets_target
    return int(not meets_all_targets)


if __name__ == "__main__":
    sys.exit(main())
