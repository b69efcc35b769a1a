"""Runs a statement of any kind."""

from __future__ import annotations

from ddbapi.aws.failures import TableMismatch
from ddbapi.dynamodb.metadata import find_table, list_tables, sample_table
from ddbapi.errors import ProgrammingError
from ddbapi.execute.explain import explain
from ddbapi.execute.result import Result, SmallResult
from ddbapi.execute.run import Run
from ddbapi.execute.select import run_select
from ddbapi.model.tables import KeySchema, expected_shape
from ddbapi.sql import statements
from ddbapi.sql.parameters import Parameters

_DESCRIPTION = ["column_name", "column_type", "key", "indexes"]


def execute(run: Run, text: str, parameters: Parameters | None) -> Result:
    statement = statements.parse(text)
    run.parameters = statement.placeholders.bind(parameters)
    try:
        return _execute(run, statement)
    except ProgrammingError as error:
        # A table may have been replaced, or have gained an index, since it was described.
        is_cheap = isinstance(error, TableMismatch) or not run.stats.requests
        if not (is_cheap and _tables_changed(run, statement)):
            raise
    return _execute(run, statement)


def _tables_changed(run: Run, statement: statements.Statement) -> bool:
    run.restart()
    query = getattr(statement, "query", statement)
    names = {use.table for use in query.tree.uses} if hasattr(query, "tree") else set()
    changed = False
    for name in names:
        if known := run.gateway.account.tables.forget(name):
            changed |= find_table(run.gateway, name).structure != known.structure
    return changed


def _execute(run: Run, statement: statements.Statement) -> Result:
    if isinstance(statement, statements.SelectStatement):
        return run_select(run, statement.tree)
    if isinstance(statement, statements.Explain):
        return explain(run, statement.query.tree)
    if isinstance(statement, statements.DescribeQuery):
        result = run_select(run, statement.query.tree)
        columns = zip(result.names, result.type_names, strict=True)
        return SmallResult.of_text(_DESCRIPTION, [(*column, None, None) for column in columns])
    if isinstance(statement, statements.DescribeTable):
        return _describe(run, statement.table)
    return SmallResult.of_text(["name"], [(name,) for name in list_tables(run.gateway)])


def _describe(run: Run, name: str) -> Result:
    run.gateway.account.tables.forget(name)
    table = find_table(run.gateway, name)
    sample = sample_table(run.gateway, table)
    rows = []
    for column in table.in_column_order([*table.all_keys, *sample.names]):
        parts = ((index.name, _part_in(index.keys, column)) for index in table.indexes)
        indexes = ", ".join(f"{index} ({part})" for index, part in parts if part)
        column_type = expected_shape(table, sample, (column,)).type_name
        rows.append((column, column_type, _part_in(table.keys, column), indexes or None))
    return SmallResult.of_text(_DESCRIPTION, rows)


def _part_in(keys: KeySchema, column: str) -> str | None:
    if column not in keys.by_name:
        return None
    return "partition" if keys.by_name[column] in keys.partition else "sort"
