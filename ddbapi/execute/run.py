"""The resources of one statement's run. Each is opened when it is first needed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from sqlglot import exp

from ddbapi.aws.account import Account
from ddbapi.aws.requests import Requests
from ddbapi.dynamodb.gateway import Gateway
from ddbapi.engine.database import Session
from ddbapi.engine.expressions import literal_value
from ddbapi.engine.queries import Translator, Workspace
from ddbapi.engine.spool import Storage
from ddbapi.engine.values import NOT_CONSTANT
from ddbapi.errors import DatabaseError, OperationalError
from ddbapi.execute.conversion import python_values
from ddbapi.model.stats import Stats
from ddbapi.options import Options
from ddbapi.sql.dialect import Node
from ddbapi.sql.names import Names
from ddbapi.sql.operators import bare
from ddbapi.sql.tree import QueryTree

# Types whose Python values say exactly what DuckDB computed.
_FAITHFUL_TYPES = (
    *("VARCHAR", "BLOB", "BOOLEAN", "DOUBLE", "DECIMAL", "DATE", "TIMESTAMP", '"NULL"'),
    *("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"),
)


class Run:
    def __init__(self, options: Options, account: Callable[[], Account], stats: Stats) -> None:
        self.options = options
        self.stats = stats
        self.stopped = threading.Event()  # tells the requests in flight to end
        self._cancelled = False
        self.parameters: Mapping[str, Any] = {}
        self._account = account
        self._session: Session | None = None
        self._storage: Storage | None = None
        self._constants: dict[int, Any] = {}

    @cached_property
    def requests(self) -> Requests:
        return Requests(self._account, self.stats, self.stopped)

    @cached_property
    def gateway(self) -> Gateway:
        return Gateway(self.requests)

    @property
    def storage(self) -> Storage:
        self._storage = self._storage or Storage(self.options.memory_limit // 2)
        return self._storage

    def session(self) -> Session:
        self.check()
        self._session = self._session or Session(self.options.memory_limit // 2)
        return self._session

    def constant(self, tree: QueryTree, node: Node) -> Any:
        """The value of an expression without columns, computed once; or `NOT_CONSTANT`."""
        node = bare(node)
        if isinstance(node, exp.Placeholder):
            return self.parameters[node.name]
        if (value := literal_value(node)) is not NOT_CONSTANT:
            return value
        if id(node) not in self._constants:
            self._constants[id(node)] = NOT_CONSTANT
            self._constants[id(node)] = self._evaluate(tree, node)
        return self._constants[id(node)]

    def check(self) -> None:
        if self._cancelled:
            raise OperationalError("The statement was cancelled.")

    def restart(self) -> None:
        """Allow requests again after a failure. Those from before it stay stopped."""
        self.check()
        self.stopped = threading.Event()
        for opened in ("requests", "gateway"):
            self.__dict__.pop(opened, None)

    def cancel(self) -> None:
        self._cancelled = True
        self.stopped.set()
        if session := self._session:
            session.interrupt()

    def close(self) -> None:
        self.stopped.set()
        if self._session:
            self._session.close()
        if self._storage:
            self._storage.close()

    def _evaluate(self, tree: QueryTree, node: Node) -> Any:
        workspace = Workspace(self.session, lambda part: self.constant(tree, part))
        names = Names(tree, lambda use: NotImplemented, lambda use: ())
        try:
            value = Translator(names, workspace).expressions.value(node)
            if value.is_stored or not value.type.startswith(_FAITHFUL_TYPES):
                return NOT_CONSTANT
            types, _, batches = self.session().stream(f"SELECT {value.sql}")
            return python_values(next(batches).column(0), types[0])[0]
        except (DatabaseError, OverflowError):
            # The statement itself will fail, unless a CASE keeps it from this expression.
            self.check()
            return NOT_CONSTANT
