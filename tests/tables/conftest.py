import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.reader import read_table
from tscomplete_cli.tables.writers.number_formatting import infer_number_format
from tscomplete_cli.tables.writers.precision import TablePrecision
from tscomplete_cli.tables.writers.table_changes import TableChanges
from tscomplete_cli.tables.writers.table_writer import check_output_format, write_changed_table


@pytest.fixture
def read(tmp_path):
    """Return a function that saves text, bytes or an Arrow table to a file and reads it with `ReadOptions`."""

    def read_content(content, *, lenient=False, **options):
        path = tmp_path / f"input{len(list(tmp_path.iterdir()))}"
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), lenient=lenient)

    return read_content


@pytest.fixture
def written():
    """Return a function that writes a table with `values`, and returns its text or, for Parquet, an Arrow table."""

    def write_values(table, values, *, format=None, add_rows=None, number_format=None, **options):
        sink = io.BytesIO()
        check_output_format(table, format)
        changes = TableChanges(table, values, number_format or infer_number_format(table), add_rows, **options)
        write_changed_table(changes, sink, format)
        if sink.getvalue().startswith(b"PAR1"):
            return pq.read_table(pa.BufferReader(sink.getvalue()))
        return sink.getvalue().decode(errors="surrogateescape")

    return write_values


@pytest.fixture
def fill(written):
    """Like `written`, with values from linear interpolation."""

    def fill_gaps(table, *, add_rows=False, decimals=None, **options):
        values = table.panel.values.copy()
        for series in values:
            if (observed_steps := np.flatnonzero(~np.isnan(series))).size:
                series[:] = np.interp(np.arange(len(series)), observed_steps, series[observed_steps])
        number_format = infer_number_format(table, decimals)
        cells = np.nonzero((values != table.panel.values) & ~np.isnan(values))
        precision = TablePrecision(table, number_format).locate_cells(*cells)
        values[cells] = precision.round_values(values[cells].clip(*precision.value_range))
        new_rows = table.absent_mask if add_rows else None
        return written(table, values, add_rows=new_rows, number_format=number_format, **options)

    return fill_gaps
