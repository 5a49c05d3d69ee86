"""Infers the `TableSchema` of a sample of rows."""

from dataclasses import replace

import numpy as np

from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.tables import strings
from tscomplete_cli.tables.options import ReadOptions, quote_argument, split_column_prefix, split_names
from tscomplete_cli.tables.parsed_table import ParsedColumns, parse_row_series
from tscomplete_cli.tables.schema.column_roles import infer_column_roles
from tscomplete_cli.tables.schema.group_keys import GroupKeys, infer_group_keys
from tscomplete_cli.tables.schema.quality_columns import parse_invalid_rule
from tscomplete_cli.tables.schema.series_catalog import SeriesCatalog
from tscomplete_cli.tables.schema.table_schema import DEFAULT_SENTINEL, CellToken, TableSchema
from tscomplete_cli.tables.schema.time_columns import check_times_parsed, infer_time_column
from tscomplete_cli.tables.schema.transposed_table import TransposedTable, detect_transposed_table
from tscomplete_cli.tables.sources.raw_table import CellType, RawTable
from tscomplete_cli.tables.time_index.timestamps import build_row_number_column, infer_times


def infer_schema(sample: RawTable, options: ReadOptions) -> TableSchema:
    """Infer whatever `options` leaves open. Raises InputError if the sample is ambiguous.

    Inference parses every row of the sample, so the result stays in its `parse_cache` for `read_batch`.
    """
    transposed = detect_transposed_table(sample, options)
    schema, columns = _infer_row_series(transposed, options) if transposed else _infer_column_series(sample, options)
    sample.parse_cache[schema] = columns
    return schema


def _infer_column_series(sample: RawTable, options: ReadOptions) -> tuple[TableSchema, ParsedColumns]:
    ids = sample.resolve_columns(options.id)
    excluded_columns, excluded_series = sample.partition_column_names(options.exclude)
    selected = {c for c in sample.partition_column_names(options.columns)[0] if sample.column_types[c] < CellType.TIME}
    flag_columns = set(sample.find_flag_columns().values()) - selected
    rules = [parse_invalid_rule(text, sample.column_names) for text in options.invalid_if]
    flag_columns |= set(sample.find_columns([column for _, column, _ in rules])) - {*ids, *selected}
    roles = dict.fromkeys(flag_columns, "flag") | dict.fromkeys(excluded_columns, "excluded")
    time_column = infer_time_column(sample, options, {*ids, *roles})
    if time_column and not selected.isdisjoint(time_column.columns):
        time_column = infer_time_column(sample, options, {*ids, *roles, *selected.intersection(time_column.columns)})
    assigned = {*ids, *roles, *(time_column.columns if time_column else ())}
    candidates = [column for column in range(len(sample.column_names)) if column not in assigned]
    keys = GroupKeys.from_columns(sample, ids) if ids else infer_group_keys(sample, time_column, candidates, selected)
    candidates = [column for column in candidates if column not in keys.columns]
    value_columns, numbers, other_roles = infer_column_roles(sample, candidates, time_column, keys, options)
    if not len(value_columns):
        hint = "check the header and --delimiter"
        columns_with_numbers = (c for c in other_roles if _has_number(sample, c))
        if (column := next(columns_with_numbers, None)) is not None:
            hint += f", or give --columns {quote_argument(sample.column_names[column])} if it is a series"
        raise InputError(f"no column holds numbers to fill; {hint}")
    if not keys.columns:
        sample.resolve_columns(excluded_series)  # Raises for any name, since the series of a wide table are columns.
    catalog = SeriesCatalog.from_columns(sample, value_columns, keys, other_roles | roles)
    columns = ParsedColumns(sample, time_column or build_row_number_column(keys.rank_within_groups()), catalog, numbers)
    comma_columns = sample.get_column_names(value_columns[numbers.decimal_comma_mask])
    invalid_rules = tuple((name and catalog.resolve_name(name), column, text) for name, column, text in rules)
    schema = _build_schema(columns, options, comma_columns, excluded_series)
    return replace(schema, invalid_rules=invalid_rules), columns


def _has_number(sample: RawTable, column: int) -> bool:
    if sample.column_types[column] in (CellType.TIME, CellType.OTHER):
        return False
    columns = np.array([column])
    return not np.isnan(sample.parse_numbers(columns, sample.infer_decimal_commas(columns, None)).values).all()


def _infer_row_series(table: TransposedTable, options: ReadOptions) -> tuple[TableSchema, ParsedColumns]:
    if options.invalid_if:
        raise UsageError("--invalid-if requires a quality column, but this table has its series in rows")
    source = table.source_table
    time_column = replace(infer_times(table.timestamps, "date", options), columns=(source.row_count,))
    check_times_parsed(table, time_column)
    excluded_rows = table.resolve_columns(source.partition_column_names(options.exclude)[1])
    comma_columns = table.infer_decimal_commas(np.arange(source.row_count), options.decimal)
    columns = parse_row_series(table, time_column, excluded_rows, comma_columns)
    unused_columns = sorted(set(range(len(source.column_names))) - {*table.time_columns.tolist(), *table.id_columns})
    labels = dict.fromkeys(source.get_column_names(filter(source.has_column_name, unused_columns)), "label")
    schema = replace(
        _build_schema(columns, options, comma_columns, []),
        shape="series in rows",
        id_columns=source.get_column_names(table.id_columns),
        time_columns=(),
        other_column_roles=tuple((columns.catalog.other_column_roles | labels).items()),
        header_times=tuple(strings.to_list(table.timestamps)),
    )
    return schema, columns


def _build_schema(
    columns: ParsedColumns, options: ReadOptions, comma_columns: tuple[str, ...], excluded: list[str]
) -> TableSchema:
    raw_table, time_column, catalog = columns.raw_table, columns.time_column, columns.catalog
    source = raw_table.source_table
    return TableSchema(
        dialect=source.dialect,
        column_names=tuple(source.column_names),
        column_types=tuple(source.column_types.tolist()),
        shape="long" if catalog.key_values else "wide",
        value_columns=source.get_column_names(raw_table.get_source_columns(catalog.columns)),
        id_columns=tuple(catalog.key_values),
        time_columns=raw_table.get_column_names(time_column.columns),
        other_column_roles=tuple(catalog.other_column_roles.items()),
        header_times=(),
        time_format=time_column.format,
        time_zone=options.tz or time_column.time_zone,
        decimal_comma_columns=comma_columns,
        invalid_rules=(),
        excluded_series=tuple(catalog.resolve_name(name) for name in excluded),
        kept_tokens=tuple(_parse_token(text, catalog) for text in options.keep_value),
        missing_tokens=tuple(_parse_token(text, catalog) for text in (DEFAULT_SENTINEL, *options.na)),
        accepts_sentinels=not {"sentinel", "all"}.isdisjoint(map(str.strip, split_names(options.replace, ()))),
    )


def _parse_token(option_value: str, catalog: SeriesCatalog) -> CellToken:
    """Parse `[COLUMN=]TEXT`."""
    name, text = split_column_prefix(option_value, catalog.indices_by_name if "=" in option_value else ())
    return None if name is None else catalog.resolve_name(name), text
