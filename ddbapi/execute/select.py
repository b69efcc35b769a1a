"""Runs a SELECT: its reads, in an order that lets few rows narrow the others, then the engine."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from ddbapi.dynamodb.decoder import PageDecoder
from ddbapi.dynamodb.expressions import fit_filter
from ddbapi.dynamodb.metadata import sample_at_hand, sample_table
from ddbapi.dynamodb.splits import Outcome, splits_of
from ddbapi.engine.arrays import arrow_type
from ddbapi.engine.queries import Translator, Workspace
from ddbapi.engine.spool import Spool
from ddbapi.engine.stored import StoredTable
from ddbapi.engine.values import Kind
from ddbapi.errors import ProgrammingError
from ddbapi.execute.conversion import type_name
from ddbapi.execute.direct import answer_directly, may_answer_directly
from ddbapi.execute.lookups import feed_predicate
from ddbapi.execute.preparation import access_for, prepare
from ddbapi.execute.reading import Job, read_fully, read_until
from ddbapi.execute.result import Result
from ddbapi.execute.run import Run
from ddbapi.model.paths import Path
from ddbapi.model.predicates import any_of
from ddbapi.model.reads import Read
from ddbapi.model.tables import expected_shape
from ddbapi.model.types import Shape
from ddbapi.plan.access import Access, lookup_budget
from ddbapi.plan.plan import Plan
from ddbapi.plan.schedule import next_to_read, ready_feeds
from ddbapi.sql.columns import Field, Output
from ddbapi.sql.dialect import show
from ddbapi.sql.names import Names, ambiguity
from ddbapi.sql.tree import From, QueryTree, TableUse

_LEAST_FETCH_BUDGET = 5000


def run_select(run: Run, tree: QueryTree) -> Result:
    plan, accesses = prepare(run, tree)
    first = None
    if len(accesses) == 1 and may_answer_directly(plan, access := accesses[tree.uses[0]]):
        split, *others = splits_of(access.read)
        if not others:
            first = split.run(run.gateway, access.stop.rows if access.stop else None)
            if result := answer_directly(run, plan, access, first):
                return result
    return _Select(run, plan, accesses, first).result()


class _Tolerant(Names):
    """For a read that is not over: an attribute may still turn up."""

    def unknown(self, name: str, tables: Sequence[From]) -> None:
        return None


class _Select:
    def __init__(
        self, run: Run, plan: Plan, accesses: dict[TableUse, Access], first: Outcome | None
    ) -> None:
        self._run = run
        self._plan = plan
        self._accesses = accesses
        self._first = first
        self._workspace = Workspace(run.session, functools.partial(run.constant, plan.tree))
        self._views = 0

    def result(self) -> Result:
        unread = dict(self._accesses)
        while unread:
            uses = next_to_read(self._plan, unread, self._run.options)
            self._read({use: self._with_lookups(use, unread[use], unread) for use in uses})
            unread = {use: access for use, access in unread.items() if use not in uses}
        names = self._names()
        self._check_guesses(names)
        translator = Translator(names, self._workspace)
        relation = translator.query(self._plan.tree.root)
        outputs = names.outputs(self._plan.tree.root)
        sql = translator.runnable(relation.sql)
        types, schema, batches = self._run.session().stream(sql)
        type_names = list(map(type_name, types))
        # A column with no values gets the type that the table's other items suggest.
        empty = {}
        for position, (output, column) in enumerate(zip(outputs, relation.columns, strict=True)):
            if (column.is_stored and column.kind is Kind.NULL) or pa.types.is_null(
                schema.types[position]
            ):
                shape = self._expected_shape(names, output)
                type_names[position] = shape.type_name
                empty[position] = arrow_type(shape) if shape.tags else pa.string()
                schema = schema.set(position, schema.field(position).with_type(empty[position]))
        if empty:
            batches = (_with_nulls(batch, empty, schema) for batch in batches)
        result = Result([output.name for output in outputs], type_names, types, schema, batches)
        result.look_ahead(2)
        return result

    def _names(self, kind: type[Names] = Names) -> Names:
        tables = self._plan.tables
        return kind(
            self._plan.tree,
            lambda use: tables[use].table,
            self._attribute_names,
            lambda use: list(sample_table(self._run.gateway, tables[use].table).names),
        )

    def _attribute_names(self, use: TableUse) -> list[str]:
        """The attributes that were read, and those that the statement names and the table has."""
        plan, stored = self._plan.tables[use], self._workspace.tables.get(use)
        table, needs = plan.table, plan.needs
        names = {str(path[0]) for path in stored.spool.shapes} if stored else set()
        known = {*table.all_keys, *plan.sample.names}
        if not needs.late <= names:
            known.update(sample_table(self._run.gateway, table).names)
        if stored is None or (needs.shows_all and not stored.spool.size):
            names.update(plan.sample.names)
        if plan.index:  # `*` shows what the index holds, even if whole items were fetched
            named = {name.lower() for name in needs.mentioned}
            names = {name for name in names if plan.index.holds(name) or name.lower() in named}
        for name in needs.mentioned - names:
            names.update(
                [name] if name in known else (k for k in known if k.lower() == name.lower())
            )
        return table.in_column_order(names)

    def _check_guesses(self, names: Names) -> None:
        """Conditions were pushed down by what names seemed to mean, so that must still hold."""
        for node, supposed in self._plan.relies_on:
            found = names.resolve(node)
            if (
                found
                and isinstance(found.target, Field)
                and found.target.identity != supposed.identity
            ):
                raise ProgrammingError(
                    f"{ambiguity(show(node), [supposed, found.target])} Only some items have the "
                    "second. Qualify the name or spell it exactly, or use attribute('name')."
                )

    def _expected_shape(self, names: Names, output: Output) -> Shape:
        found = (
            names.field_path(output.node) if output.node else output.field and (output.field, ())
        )
        if found and found[0].output and not found[1]:
            return self._expected_shape(names, found[0].output)
        if found and isinstance(use := found[0].source, TableUse):
            plan = self._plan.tables[use]
            sample = sample_at_hand(self._run.gateway, plan.table)
            return expected_shape(plan.table, sample, (found[0].name, *found[1]))
        return Shape()

    def _with_lookups(
        self, use: TableUse, access: Access, unread: dict[TableUse, Access]
    ) -> Access:
        plan = self._plan.tables[use]
        budget = lookup_budget(plan)
        feeds = ready_feeds(plan, access, self._run.options, unread)
        found = (feed_predicate(feed, budget, self._names(), self._workspace) for feed in feeds)
        fed = list(filter(None, found))
        if not fed:
            return access
        narrowed = access_for(self._run, self._plan, plan, fed)
        return narrowed if len(narrowed.read.keys) + len(narrowed.read.ranges) <= budget else access

    def _read(self, accesses: dict[TableUse, Access]) -> None:
        groups: dict[object, list[TableUse]] = {}
        for use, access in accesses.items():
            read = access.read
            shareable = read.segments and not access.stop and not read.fetches
            groups.setdefault((read.table.name, read.index) if shareable else use, []).append(use)
        jobs = {uses[0]: self._job(uses, accesses) for uses in groups.values()}
        whole = [use for use in jobs if not (stop := accesses[use].stop) or stop.per_range]
        read_fully(self._run, [jobs[use] for use in whole])
        for use, job in jobs.items():
            plan, read = self._plan.tables[use], accesses[use].read
            if use in whole and read.segments and not read.index:
                key = plan.table.name, plan.table.identity
                self._run.gateway.account.item_counts.put(key, sum(job.scanned))
            if job.is_abandoned:
                self._workspace.settled.difference_update(map(id, accesses[use].settled))
                self._read({use: access_for(self._run, self._plan, plan, may_fetch=False)})
            elif use not in whole and (stop := accesses[use].stop):
                read_until(self._run, job, stop, functools.partial(self._has_rows, use, stop.rows))

    def _job(self, uses: list[TableUse], accesses: dict[TableUse, Access]) -> Job:
        """Several scans of one table become one."""
        plans = [self._plan.tables[use] for use in uses]
        plan, access = plans[0], accesses[uses[0]]
        read = _merged([accesses[use].read for use in uses])
        discover = read.paths is None and (
            not self._run.options.pushdown or any(p.needs.everything for p in plans)
        )
        paths: set[Path] = {path for p in plans for path in p.needs.paths}
        paths = paths if read.paths is None else set(read.paths)
        quota = access.stop.rows if access.stop and access.stop.per_range else None
        decoder = PageDecoder(plan.table.name, sorted(paths, key=str), plan.sample, discover)
        job = Job(splits_of(read, quota), decoder, Spool(self._run.storage), self._first)
        self._first = None
        if read.fetches and not (plan.index or access.stop) and plan.table.size_bytes:
            job.fetch_budget = max(lookup_budget(plan), _LEAST_FETCH_BUDGET)
        self._views += 1
        sample = functools.partial(sample_table, self._run.gateway, plan.table)
        stored = StoredTable(f"ddb_table_{self._views}", job.spool, paths, discover, sample)
        for use in uses:
            self._workspace.tables[use] = stored
            if accesses[use].read.paths == ():
                self._workspace.settled.update(map(id, accesses[use].settled))
        return job

    def _has_rows(self, use: TableUse, wanted: int) -> bool:
        limit = self._plan.tables[use].limit
        assert limit is not None
        if limit.counted_at is None:
            return True
        translator = Translator(self._names(_Tolerant), self._workspace)
        rows = translator.query(limit.counted_at, limited=False).sql
        query = f"SELECT count(*) FROM (SELECT 1 FROM ({rows}) LIMIT {wanted})"
        count: int = self._run.session().table(translator.runnable(query)).column(0)[0].as_py()
        return count >= wanted


def _merged(reads: Sequence[Read]) -> Read:
    first = reads[0]
    if len(reads) == 1:
        return first
    wanted = [read.paths for read in reads]
    paths = None if None in wanted else tuple({path: None for ps in wanted for path in ps or ()})
    either = fit_filter(any_of(read.filter for read in reads), first.table.keys.by_name)
    return replace(first, paths=paths, filter=either)


def _with_nulls(
    batch: pa.RecordBatch, empty: dict[int, pa.DataType], schema: pa.Schema
) -> pa.RecordBatch:
    arrays = [
        pa.nulls(batch.num_rows, empty[i]) if i in empty else a for i, a in enumerate(batch.columns)
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
