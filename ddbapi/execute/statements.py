"""Runs a statement of any kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ddbapi.aws.failures import TableMismatch
from ddbapi.dynamodb.metadata import find_table
from ddbapi.errors import ProgrammingError
from ddbapi.execute import definitions, inserts, partitions, showing
from ddbapi.execute.explain import explain
from ddbapi.execute.result import Result
from ddbapi.execute.run import Run
from ddbapi.execute.select import run_select
from ddbapi.execute.settings import set_or_show, use
from ddbapi.sql import commands, statements
from ddbapi.sql.parameters import Parameters, Placeholders

# A result, or the number of rows written, or neither.
Outcome = Result | int | None
_Handlers = dict[type, Callable[[Run, Any], Outcome]]

_READING: _Handlers = {
    commands.Set: set_or_show,
    commands.Use: use,
    commands.ShowTables: showing.show_tables,
    commands.ShowDatabases: showing.show_databases,
    commands.ShowPartitions: partitions.show,
    commands.ShowCreate: showing.show_create,
    statements.DescribeTable: showing.describe_table,
}
_WRITING: _Handlers = {
    commands.CreateDatabase: definitions.create_database,
    commands.CreateTable: definitions.create_table,
    commands.CreateView: definitions.create_view,
    commands.Drop: definitions.drop,
    commands.SetProperties: definitions.set_properties,
    commands.Analyze: definitions.analyze_table,
    commands.AddPartitions: partitions.add,
    commands.DropPartitions: partitions.drop,
    commands.RepairPartitions: partitions.repair,
    commands.Insert: inserts.insert,
    commands.InsertDirectory: inserts.insert_directory,
}


def execute(run: Run, text: str, parameters: Parameters | None) -> Outcome:
    statement = statements.parse(text, run.dialect)
    run.given = parameters
    if isinstance(statement, statements.SelectStatement):
        return _on_fresh_tables(run, statement, run_select)
    if isinstance(statement, statements.Explain):
        return _on_fresh_tables(run, statement.query, explain)
    if isinstance(statement, statements.DescribeQuery):
        return showing.describe_result(_on_fresh_tables(run, statement.query, run_select))
    if getattr(statement, "query", None) is None:
        Placeholders().bind(parameters)
    kind = type(statement)
    if kind in _WRITING and run.options.read_only:
        raise ProgrammingError("The connection is read_only, and this statement would write.")
    return (_READING | _WRITING)[kind](run, statement)


def _on_fresh_tables(
    run: Run, statement: statements.SelectStatement, work: Callable[[Run, Any], Result]
) -> Result:
    """A table may have been replaced, or have lost an index, since it was described."""
    tree = run.bind(statement)
    try:
        return work(run, tree)
    except ProgrammingError as error:
        if run.stats.requests and not isinstance(error, TableMismatch):
            raise
        run.restart()
        known = {use.table: run.gateway.account.tables.forget(use.table) for use in tree.uses}
        fresh = {name: find_table(run.gateway, name) for name, table in known.items() if table}
        if all(
            table.structure == getattr(known[name], "structure", None)
            for name, table in fresh.items()
        ):
            raise
    return work(run, tree)
