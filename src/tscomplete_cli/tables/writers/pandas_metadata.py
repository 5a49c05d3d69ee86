"""Updates the `pandas` schema metadata of a table that has gained columns or changed its length.

The format is specified in the pandas developer guide, "Storing pandas DataFrame objects in Apache
Parquet format".
"""

import json
from ast import literal_eval
from typing import Any

import pyarrow as pa

from tscomplete_cli.tables.formats.column_names import FLAG_COLUMN_SUFFIX

_STRING_LABELS = {"pandas_type": "unicode", "numpy_type": "object", "metadata": None}
_FLAG_TYPE = {"pandas_type": "int8", "numpy_type": "int8", "metadata": None}


def update_pandas_metadata(table: pa.Table, input_row_count: int, flagged_columns: dict[int, int]) -> pa.Table:
    """`flagged_columns` maps the index of each new flag column to that of the column it flags."""
    metadata = table.schema.metadata or {}
    if b"pandas" not in metadata or (table.num_rows == input_row_count and not flagged_columns):
        return table
    description = json.loads(metadata[b"pandas"])
    for index in description.get("index_columns", []):
        if isinstance(index, str):  # The name of a stored column, and not a RangeIndex.
            continue
        # pandas ignores a RangeIndex of the wrong length, and must keep ignoring it.
        if len(range(index["start"], index["stop"], index["step"])) == input_row_count:
            index["stop"] = index["start"] + index["step"] * table.num_rows
    if flagged_columns:
        _describe_flag_columns(description, table.column_names, flagged_columns)
    return table.replace_schema_metadata(metadata | {b"pandas": json.dumps(description).encode()})


def _describe_flag_columns(description: dict[str, Any], field_names: list[str], flagged: dict[int, int]) -> None:
    """Label each flag column like its series, with a suffix on the last level of the label."""
    levels = description.get("column_indexes", [])
    if levels and levels[-1].get("pandas_type") != "unicode":
        # pandas casts all the labels of a level to one type, and the suffix makes them strings.
        levels[-1] |= _STRING_LABELS
    columns = description["columns"]
    labels = {column.get("field_name"): column["name"] for column in columns}
    for flag_index, series_index in flagged.items():
        label = field_names[flag_index]
        if len(levels) > 1:
            series_name = field_names[series_index]
            *outer_labels, last_label = literal_eval(labels.get(series_name, series_name))
            label = str((*outer_labels, f"{last_label}{FLAG_COLUMN_SUFFIX}"))
        columns.append({"name": label, "field_name": field_names[flag_index], **_FLAG_TYPE})
