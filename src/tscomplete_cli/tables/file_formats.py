"""The file format that an output name or --format selects.

The formats are "parquet" and three of delimited text:

- "csv" keeps the delimiter of a text input, and otherwise has commas.
- "tsv" always has tabs.
- "csv_without_tabs" is "csv", except that the tabs of a tab-separated input are replaced.
"""

import os
from pathlib import Path

from tscomplete_cli.errors import UsageError

_FORMAT_BY_SUFFIX = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
}
_UNSUPPORTED_SUFFIXES = {
    *(".xls", ".xlsb", ".xlsm", ".xlsx", ".ods", ".numbers"),
    *(".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".yaml", ".yml", ".toml", ".arff"),
    *(".html", ".htm", ".md", ".tex", ".pdf", ".docx", ".png", ".jpg", ".svg"),
    *(".arrow", ".arrows", ".feather", ".ipc", ".orc", ".avro", ".lance", ".vortex", ".msgpack"),
    *(".h5", ".hdf", ".hdf5", ".nc", ".zarr", ".npy", ".npz", ".pkl", ".pickle", ".mat"),
    *(".rds", ".rda", ".rdata", ".dta", ".sav", ".sas7bdat", ".xpt"),
    *(".db", ".dbf", ".duckdb", ".sql", ".sqlite", ".sqlite3"),
    *(".7z", ".br", ".bz2", ".lz4", ".lzma", ".snappy", ".xz", ".zst", ".zstd"),
    *(".rar", ".tar", ".tgz", ".zip"),
}


def resolve_output_format(path: Path | None, flag: str | None = None) -> str | None:
    """Return the format that `path` and the --format value `flag` select, or None if neither does.

    Raise UsageError if the suffix of `path` names an unsupported format or contradicts `flag`.
    """
    if flag not in (None, "csv", "parquet"):
        raise UsageError(f"--format takes csv or parquet, not '{flag}'")
    suffix = _get_format_suffix(path)
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise UsageError(f"cannot write {suffix} files; name a .csv, .tsv, .csv.gz or .parquet file")
    named_format = _FORMAT_BY_SUFFIX.get(suffix)
    if flag and named_format and flag != named_format:
        raise UsageError(
            f"--format {flag} contradicts the {suffix} suffix of {path}; omit --format, or change the suffix"
        )
    return flag or named_format


def select_table_format(source: Path | None, output: Path | None, flag: str | None) -> str | None:
    """Return the format of the completed table. A path of None is a standard stream.

    The delimiter is kept where `output` replaces `source`, to which another program may append,
    and where both are named .csv, as the tab-separated exports of many programs are.
    """
    output_format = resolve_output_format(output, flag)
    if output_format not in ("csv", "tsv"):
        return output_format
    if source and output and os.path.realpath(source) == os.path.realpath(output):
        return "csv"
    requests_csv = flag == "csv" or _get_format_suffix(output) == ".csv"
    if requests_csv and _get_format_suffix(source) != ".csv":
        return "csv_without_tabs"
    return output_format


def get_input_log_path(log_path: Path) -> Path:
    """Return the file that lists the fills in the input of the run that wrote `log_path`.

    A table and its log cannot be replaced in one step. If a run is killed between the two, this
    file still describes the old table.
    """
    return log_path.with_name(f".input.{log_path.name}")


def _get_format_suffix(path: Path | None) -> str:
    """Return the lowercase suffix of `path`, ignoring a final .gz."""
    return os.path.splitext(path.name.lower().removesuffix(".gz"))[1] if path else ""
