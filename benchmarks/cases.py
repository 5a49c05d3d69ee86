"""Benchmark cases: panels with holdout masks, and the error metric.

Arrays have shape (step_count, series_count), with NaN where a value is missing.
"""

import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

HOLDOUT_FRACTIONS = {"points": 0.3, "outages": 0.2, "blackouts": 0.1}
MAX_RUN_LENGTH = 200
# Fills are scored unrounded, because the peers do not round theirs.
UNROUNDED_FLAGS = ("--decimals", 8)


@dataclass(frozen=True)
class Case:
    panel_name: str
    pattern: str
    table: pa.Table
    true_values: np.ndarray
    holdout_mask: np.ndarray

    @classmethod
    def from_table(cls, panel_name: str, pattern: str, table: pa.Table) -> Case:
        """The mask is seeded by `panel_name` and `pattern`, so it is independent of other cases."""
        rng = np.random.default_rng(zlib.crc32(f"{panel_name} {pattern}".encode()))
        values = extract_values(table)
        return cls(panel_name, pattern, table, values, sample_holdout_mask(values, pattern, rng))

    @property
    def training_values(self) -> np.ndarray:
        return np.where(self.holdout_mask, np.nan, self.true_values)

    @property
    def standard_deviations(self) -> np.ndarray:
        """Of the true values, shape (series_count,); 0 for an empty series."""
        return np.ma.masked_invalid(self.true_values).std(axis=0).filled(0)

    def write_training_table(self, path: Path) -> None:
        """Write the panel without its held-out values. The suffix of `path` selects the format."""
        columns = [pa.array(series, from_pandas=True) for series in self.training_values.T]
        write_table = pq.write_table if path.suffix == ".parquet" else pyarrow.csv.write_csv
        write_table(pa.table([self.table[0], *columns], self.table.column_names), path)

    def compute_rmse(self, predictions: np.ndarray) -> float:
        """Return the RMSE over the held-out cells, each in its series' standard deviations.

        A cell left unfilled is scored as its series' training mean, so skipping hard cells does
        not lower the error.
        """
        means = np.ma.masked_invalid(self.training_values).mean(axis=0).filled(0)
        errors = np.where(np.isnan(predictions), means, predictions) - self.true_values
        scales = self.standard_deviations[self.holdout_mask.nonzero()[1]]
        return float(np.sqrt(np.mean((errors[self.holdout_mask] / scales) ** 2)))


def load_cases(directory: Path | None, patterns: Sequence[str] = tuple(HOLDOUT_FRACTIONS)) -> Iterator[Case]:
    """Yield a case per panel and pattern. A `directory` of None selects the public panels."""
    for panel_name, table in load_panels(directory).items():
        for pattern in patterns:
            case = Case.from_table(panel_name, pattern, table)
            if not case.holdout_mask.any():
                sys.exit(f"panel {panel_name} has too few varying values for pattern {pattern}")
            yield case


def load_panels(directory: Path | None) -> dict[str, pa.Table]:
    if directory is None:
        from public_panels import load_public_panels

        return load_public_panels()
    readers = {".csv": pyarrow.csv.read_csv, ".parquet": pq.read_table}
    paths = sorted(path for path in directory.glob("*") if path.suffix in readers)
    if not paths:
        sys.exit(f"--panels {directory} has no .csv or .parquet file")
    return {path.stem: readers[path.suffix](path) for path in paths}


def extract_values(table: pa.Table) -> np.ndarray:
    """Return every column of `table` except the first, which is the time."""
    return np.column_stack([column.cast(pa.float64()).to_numpy() for column in table.columns[1:]])


def sample_holdout_mask(values: np.ndarray, pattern: str, rng: np.random.Generator) -> np.ndarray:
    """Return the cells to hold out. Missing cells and constant series are never held out.

    "points" are independent cells, "outages" are runs drawn for each series, and "blackouts" are
    runs common to all series.
    """
    step_count, series_count = values.shape
    fraction = HOLDOUT_FRACTIONS[pattern]
    if pattern == "points":
        mask = rng.random(values.shape) < fraction
    else:
        draw_count = series_count if pattern == "outages" else 1
        mask = np.column_stack([sample_runs(step_count, fraction, rng) for _ in range(draw_count)])
    is_varying = np.fmax.reduce(values) > np.fmin.reduce(values)
    return mask & ~np.isnan(values) & is_varying


def sample_runs(step_count: int, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of shape (step_count,) with `fraction` of the steps in separate interior runs.

    Run lengths are uniform from 1 to a twentieth of `step_count`, at most MAX_RUN_LENGTH.
    """
    holdout_count = int(fraction * step_count)
    max_length = np.clip(step_count // 20, 1, MAX_RUN_LENGTH)
    cumulative_lengths = rng.integers(1, max_length, holdout_count, endpoint=True).cumsum()
    lengths = np.diff(np.unique(cumulative_lengths.clip(max=holdout_count)), prepend=0)
    # Inserting each run after a different remaining step keeps the runs from merging.
    remaining_count = step_count - holdout_count
    indices = rng.choice(np.arange(1, remaining_count), len(lengths), replace=False)
    return np.insert(np.zeros(remaining_count, bool), np.repeat(indices, lengths), True)
