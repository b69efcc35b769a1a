"""SHOW and DESCRIBE."""

from __future__ import annotations

import fnmatch

from ddbapi.dynamodb.metadata import find_table, list_tables
from ddbapi.errors import ProgrammingError
from ddbapi.execute.ddl_tables import creating_command
from ddbapi.execute.ddl_targets import is_managed, renamed_tables
from ddbapi.execute.result import Result, SmallResult
from ddbapi.execute.run import Run
from ddbapi.execute.samples import sample_of
from ddbapi.execute.select import run_select
from ddbapi.model.definitions import DEFAULT_DATABASE, FileTable, MappedTable, View
from ddbapi.model.hive_types import duckdb_name
from ddbapi.model.mapping import mapping_of
from ddbapi.model.tables import KeySchema, Table, expected_shape
from ddbapi.sql import commands
from ddbapi.sql.ddl_text import create_statement, managed_statement
from ddbapi.sql.dialect import quote_name
from ddbapi.sql.selects import SelectStatement
from ddbapi.sql.statements import DescribeTable
from ddbapi.sql.structure import undeclared_name

_DESCRIPTION = ["column_name", "column_type", "key", "indexes"]


def show_tables(run: Run, command: commands.ShowTables) -> Result:
    database = run.existing_database(command.database)
    names = run.catalog.names(database, only_views=command.only_views)
    if database == DEFAULT_DATABASE and not command.only_views:
        hidden = {name.lower() for name in (*names, *renamed_tables(run, names))}
        names = [*names, *(name for name in list_tables(run.gateway) if name.lower() not in hidden)]
    patterns = (command.pattern or "*").lower().replace("%", "*").replace("[", "[[]").split("|")
    shown = [name for name in names if any(fnmatch.fnmatchcase(name.lower(), p) for p in patterns)]
    return SmallResult.of_text(["name"], [(name,) for name in sorted(shown)])


def show_databases(run: Run, _: commands.ShowDatabases) -> Result:
    return SmallResult.of_text(["name"], [(name,) for name in run.catalog.databases()])


def show_create(run: Run, command: commands.ShowCreate) -> Result:
    definition = run.define(command.name)
    if definition is None:
        raise ProgrammingError(f"{command.name} is not in the catalog. Try DESCRIBE instead.")
    if isinstance(definition, MappedTable) and is_managed(definition):
        statement = managed_statement(creating_command(run, definition))
    else:
        statement = create_statement(definition)
    return SmallResult.of_text(["statement"], [(statement,)])


def describe_result(result: Result) -> Result:
    columns = zip(result.names, result.type_names, strict=True)
    return SmallResult.of_text(_DESCRIPTION, [(*column, None, None) for column in columns])


def describe_table(run: Run, statement: DescribeTable) -> Result:
    definition = run.define(statement.name)
    if isinstance(definition, View):
        name = ".".join(map(quote_name, filter(None, reversed(definition.name))))
        query = SelectStatement(f"SELECT * FROM {name} WHERE false", "duckdb")
        return describe_result(run_select(run, query.tree(run.define)))
    if isinstance(definition, FileTable):
        rows = [(c.name, duckdb_name(c.type), None, None) for c in definition.columns]
        parts = [
            (c.name, duckdb_name(c.type), "partition", None) for c in definition.partition_columns
        ]
        return SmallResult.of_text(_DESCRIPTION, [*rows, *parts])
    if isinstance(definition, MappedTable):
        mapping = mapping_of(definition)
        table = _described_afresh(run, mapping.table_name or statement.name.table)
        columns = [
            (c.name, duckdb_name(c.type), mapping.attributes.get(c.name, ""))
            for c in definition.columns
        ]
    else:
        table = _described_afresh(run, undeclared_name(statement.name))
        sample = sample_of(run, table)
        names = table.in_column_order([*table.all_keys, *sample.names])
        columns = [(name, expected_shape(table, sample, (name,)).type_name, name) for name in names]
    return SmallResult.of_text(
        _DESCRIPTION, [(name, kind, *_roles(table, attribute)) for name, kind, attribute in columns]
    )


def _described_afresh(run: Run, name: str) -> Table:
    run.gateway.account.tables.forget(name)
    return find_table(run.gateway, name)


def _roles(table: Table, attribute: str) -> tuple[str | None, str | None]:
    """An attribute's part in the table's key, and in those of its indexes."""
    parts = ((index.name, _part_in(index.keys, attribute)) for index in table.indexes)
    indexes = ", ".join(f"{index} ({part})" for index, part in parts if part)
    return _part_in(table.keys, attribute), indexes or None


def _part_in(keys: KeySchema, attribute: str) -> str | None:
    if attribute not in keys.by_name:
        return None
    return "partition" if keys.by_name[attribute] in keys.partition else "sort"
