"""Translates expressions for DuckDB. Forms with no rule here pass through as sqlglot wrote them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, Protocol

from sqlglot import exp

from ddbapi.engine.calls import Call, Calls, check_operands, takes_lists
from ddbapi.engine.comparisons import align, compare, is_among
from ddbapi.engine.conversions import (
    as_moment,
    as_stable_text,
    as_text,
    element_of,
    groupable,
    sort_key_of,
)
from ddbapi.engine.database import Session
from ddbapi.engine.documents import Documents, has_documents
from ddbapi.engine.values import (
    DOCUMENT_TYPE,
    NOT_CONSTANT,
    NULL,
    Kind,
    Value,
    compose,
    constant_value,
    stored_value,
    unfit,
)
from ddbapi.errors import NotSupportedError, ProgrammingError
from ddbapi.model.paths import Path
from ddbapi.model.types import Role, Shape
from ddbapi.sql.dialect import Node, quote_name, show, to_sql
from ddbapi.sql.functions import call_name, is_constant
from ddbapi.sql.names import split_path
from ddbapi.sql.operators import COMPARISONS, bare, flatten, membership
from ddbapi.sql.structure import lambda_parameters
from ddbapi.sql.tree import QueryTree

_NULL_SAFE: dict[type, str] = {
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Pow)
_CALL_WRAPPERS = (exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
_SPELT_OUT: dict[type, str] = {
    exp.JSONExtract: "json_extract",
    exp.JSONExtractScalar: "json_extract_string",
    exp.StartsWith: "starts_with",
}
# Parts of a node that are syntax, not values.
_SYNTAX = (exp.Identifier, exp.Var, exp.DataType, exp.Slice, exp.PropertyEQ, exp.Any, exp.All)
_ABSENT = stored_value("NULL", Shape(), frozenset(), "the path")


class Context(Protocol):
    """What an expression needs of the statement around it."""

    tree: QueryTree

    def session(self) -> Session: ...
    def constant(self, node: Node) -> Any: ...
    def is_settled(self, condition: Node) -> bool: ...
    def column(self, node: Node) -> tuple[Value, Path]: ...
    def exists(self, call: Node) -> str: ...
    def subquery(self, node: Node) -> tuple[str, list[Value]]: ...


def boolean(sql: str) -> Value:
    return Value(sql, "BOOLEAN")


def literal_value(node: Node) -> Any:
    """What a plain literal stands for; `NOT_CONSTANT` for any other node."""
    if isinstance(node, exp.Literal):
        text = node.name if node.is_string else node.name.replace("_", "")
        return text if node.is_string else int(Decimal(text)) if text.isdigit() else Decimal(text)
    if isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal) and node.this.is_number:
        number = literal_value(node.this)
        return number.copy_negate() if isinstance(number, Decimal) else -number
    if isinstance(node, exp.Boolean):
        return bool(node.this)
    return None if isinstance(node, exp.Null) else NOT_CONSTANT


class Expressions:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.documents = Documents(context.session)
        self._calls = Calls(context.session, self.documents)
        self._variables: dict[int, Value] = {}

    def value(self, node: Node) -> Value:
        if self._context.is_settled(node):
            return boolean("TRUE")
        if isinstance(node, exp.Paren):
            inner = self.value(node.this)
            return replace(inner, sql=f"({inner.sql})")
        if isinstance(node, exp.Placeholder):
            return self._parameter(self._context.constant(node))
        if (constant := literal_value(node)) is not NOT_CONSTANT:
            return self._literal(node, constant)
        base, steps = split_path(node)
        if isinstance(base, exp.Column) or call_name(base) == "attribute" or steps:
            return self._path(node, base, steps)
        if isinstance(node, exp.And | exp.Or):
            parts = (f"({self.value(part).sql})" for part in flatten(node, type(node)))
            return boolean(f"({f' {node.key.upper()} '.join(parts)})")
        if isinstance(node, exp.Not):
            return boolean(f"(NOT ({self.value(node.this).sql}))")
        if (condition := self._condition(node)) is not None:
            return boolean(f"(NOT {condition})" if node.args.get("negate") else condition)
        if isinstance(node, (exp.Anonymous, *_CALL_WRAPPERS)):
            return self._call(node)
        return self._other(node)

    def steps_into(self, value: Value, steps: Path) -> Value:
        for position, step in enumerate(steps):
            if has_documents(value) and value.kind is not Kind.LIST:
                return self.documents.path(value, steps[position:])
            is_set = value.kind is Kind.LIST and isinstance(step, int)
            if value.kind is Kind.NULL or (value.shape and not is_set):
                return _ABSENT
            if step == 0 and value.shape:
                raise ProgrammingError(
                    f"{value.label} is a set, which is a sorted list counted from 1. "
                    "Only paths into documents count from 0."
                )
            value = self._subscript(value, constant_value(step, self._context.session))
        return value

    def order_by(self, order: Node, key: Callable[[Node], str] | None = None) -> str:
        key = key or (lambda node: self.key(node, sort_key_of))
        return "ORDER BY " + ", ".join(
            key(item.this) + _direction(item) for item in order.expressions
        )

    def key(self, node: Node, written: Callable[[Value], str]) -> str:
        """An expression to sort or group by, which DuckDB must not take for a position."""
        value = self.value(node)
        is_literal = value.constant is not NOT_CONSTANT or value.kind is Kind.NULL
        return f"coalesce({value.sql}, NULL)" if is_literal else written(value)

    def window(self, node: Node) -> str:
        parts = [quote_name(node.alias)] if node.alias else []
        if partition := node.args.get("partition_by"):
            keys = (self.key(part, lambda value: groupable(value).sql) for part in partition)
            parts.append(f"PARTITION BY {', '.join(keys)}")
        if order := node.args.get("order"):
            parts.append(self.order_by(order))
        if frame := node.args.get("spec"):
            parts.append(self._passed_through(frame).sql)
        return f"({' '.join(parts)})"

    def _literal(self, node: Node, constant: Any) -> Value:
        session = self._context.session
        if isinstance(constant, Decimal):
            written = show(node)
            if "e" in written.lower() or not (fits := constant_value(constant, session)).is_stored:
                sql = f"({written})" if written.startswith("-") else written
                return Value(sql, lambda: session().type_of(f"SELECT {sql}"), constant=constant)
            return fits
        return constant_value(constant, session)

    def _parameter(self, given: Any) -> Value:
        if isinstance(given, list):
            value = self._calls.translate(Call("list_value", list(map(self._parameter, given))))
        elif isinstance(given, dict):
            prefixes = {i: f"{quote_name(name)} := " for i, name in enumerate(given)}
            members = list(map(self._parameter, given.values()))
            value = self._calls.translate(Call("struct_pack", members, prefixes))
        else:
            return constant_value(given, self._context.session)
        return replace(value, constant=given)

    def _operand(self, node: Node) -> Value:
        """One side of a comparison. A constant gets the very value that the planner used."""
        value = self.value(node)
        if value.constant is NOT_CONSTANT and is_constant(node):
            if value.kind in (Kind.TEXT, Kind.NUMBER, Kind.BOOLEAN, Kind.BINARY):
                if (constant := self._context.constant(node)) is not NOT_CONSTANT:
                    return constant_value(constant, self._context.session)
        return value

    def _path(self, node: Node, base: Node, steps: Path) -> Value:
        if parameter := self._context.tree.variables.get(id(base)):
            inner = tuple(part.name for part in base.parts[1:])  # type: ignore[attr-defined]
            return self.steps_into(self._variables[id(parameter)], inner + steps)
        if id(base) in self._context.tree.scopes and call_name(base) != "attribute_exists":
            return self.steps_into(*self._context.column(node))
        if isinstance(base, exp.Column):
            raise NotSupportedError(f"{show(base)} can only stand alone in a select list.")
        return self.steps_into(self.value(base), steps)

    def _subscript(self, value: Value, index: Value) -> Value:
        if has_documents(value) and value.kind is not Kind.LIST:
            if isinstance(index.constant, str) or (
                type(index.constant) is int and index.constant >= 0
            ):
                return self.documents.path(value, (index.constant,))
            return self.documents.subscript(value, index)
        if value.kind is Kind.NULL or (value.shape and value.kind is not Kind.LIST):
            return _ABSENT
        result = self._compose(lambda sql: f"({sql[0]})[{sql[1]}]", value, index)
        return element_of(value, result.sql) if value.kind is Kind.LIST else result

    def _compose(self, template: Callable[[Sequence[str]], str], *operands: Value) -> Value:
        return compose(self._context.session, template, operands)

    def _condition(self, node: Node) -> str | None:
        if found := membership(node):
            return self._membership(*found)
        if operator := COMPARISONS.get(type(node)) or _NULL_SAFE.get(type(node)):
            return self._comparison(node.this, operator, node.expression)
        if isinstance(node, exp.Between):
            subject, low, high = map(
                self._operand, (node.this, node.args["low"], node.args["high"])
            )
            orders = [(low, high), (high, low)][: 2 if node.args.get("symmetric") else 1]
            tests = (
                f"{compare(subject, '>=', a)} AND {compare(subject, '<=', b)}" for a, b in orders
            )
            return f"({' OR '.join(tests)})"
        if isinstance(node, exp.Is):
            return f"(({self.value(node.this).sql}) IS {show(node.expression)})"
        if isinstance(node, exp.Exists):
            return f"EXISTS ({self._context.subquery(node.this)[0]})"
        if call_name(node) == "attribute_exists":
            return self._context.exists(node)
        return self._like(node)

    def _like(self, node: Node) -> str | None:
        test = node.this if isinstance(node, exp.Escape) else node
        if not isinstance(test, exp.Like | exp.ILike):
            return None
        subject, pattern = (self.value(side) for side in (test.this, test.expression))
        subject = as_text(subject) if subject.is_stored else subject
        sql = f"({subject.sql}) {test.key.upper()} ({pattern.sql})"
        if test is node:
            return f"({sql})"
        return f"({'NOT ' * bool(test.args.get('negate'))}{sql} ESCAPE {self.value(node.expression).sql})"

    def _comparison(self, left: Node, operator: str, right: Node) -> str:
        if isinstance(right, exp.Any | exp.All) or call_name(right) in ("all", "some"):
            quantifier = "ALL" if "all" in (right.key, call_name(right)) else "ANY"
            members = bare(right.expressions[0] if call_name(right) else right.this)
            return self._quantified(left, operator, quantifier, members)
        a, b = _row(left), _row(right)
        if len(a) == len(b) > 1 and operator in ("=", "<>"):
            tests = (self._comparison(x, operator, y) for x, y in zip(a, b, strict=True))
            return f"({(' AND ' if operator == '=' else ' OR ').join(tests)})"
        return compare(self._operand(left), operator, self._operand(right))

    def _membership(self, subject: Node, members: list[Node] | Node) -> str:
        if isinstance(members, list):
            if isinstance(subject, exp.Tuple):
                return f"({' OR '.join(self._comparison(subject, '=', row) for row in members)})"
            return is_among(self._operand(subject), list(map(self._operand, members)))
        if id(members) in self._context.tree.subqueries:
            return self._quantified(subject, "=", "ANY", members)
        if is_constant(members) and isinstance(given := self._context.constant(members), list):
            return is_among(self._operand(subject), list(map(self._parameter, given)))
        return self._calls.contains(self.value(members), self._operand(subject)).sql

    def _quantified(self, left: Node, operator: str, quantifier: str, members: Node) -> str:
        subjects = list(map(self._operand, _row(left)))
        if id(members) in self._context.tree.subqueries:
            query, columns = self._context.subquery(members)
        else:
            items = self.documents.as_list(self.value(members))
            query, columns = f"SELECT unnest({items.sql}) AS e", [element_of(items, "ddb_s.e")]
        if len(columns) != len(subjects):
            raise ProgrammingError(
                f"The subquery gives {len(columns)} columns, where {len(subjects)} are compared."
            )
        pairs = [align(a, operator, b) for a, b in zip(subjects, columns, strict=True)]
        a, b = (", ".join(side) for side in zip(*pairs, strict=True))
        return f"(({a}) {operator} {quantifier} (SELECT {b} FROM ({query}) AS ddb_s))"

    def _call(self, node: Node) -> Value:
        call = Call("", [])
        while isinstance(node, _CALL_WRAPPERS):
            self._take_clause(call, node)
            node = node.this
        if not isinstance(node, exp.Anonymous) or not node.name.isidentifier():
            raise ProgrammingError(f"{show(node)} is not a call of a function.")
        call.name = call_name(node)
        arguments = list(node.expressions)
        if call.name == "array" and len(arguments) == 1 and isinstance(arguments[0], exp.Query):
            return self._scalar_subquery(arguments[0], "ARRAY")
        while arguments and isinstance(
            arguments[-1], (exp.Order, exp.Distinct, *_CALL_WRAPPERS[3:])
        ):
            last = arguments.pop()
            self._take_clause(call, last)
            arguments += last.expressions if isinstance(last, exp.Distinct) else [last.this]
        for position, argument in enumerate(filter(None, arguments)):
            if isinstance(argument, exp.Star):
                call.arguments.append(Value("*", "BIGINT", constant="*"))
            elif isinstance(argument, exp.Lambda):
                call.prefixes[position] = self._bind(argument, call)
                call.arguments.append(self.value(argument.this))
            elif isinstance(argument, exp.PropertyEQ | exp.Kwarg):
                call.prefixes[position] = f"{quote_name(argument.this.name)} := "
                call.arguments.append(self.value(argument.expression))
            else:
                call.arguments.append(self.value(argument))
        return self._calls.translate(call)

    def _take_clause(self, call: Call, node: Node) -> None:
        """Clauses come from the outermost inward, so each goes before those already taken."""
        if isinstance(node, exp.Window):
            named = node.alias and not any(map(node.args.get, ("partition_by", "order", "spec")))
            call.outer_clauses = f" OVER {quote_name(node.alias) if named else self.window(node)}"
            call.windowed = True
        elif isinstance(node, exp.Filter):
            condition = self.value(node.expression.this).sql
            call.outer_clauses = f" FILTER (WHERE {condition}){call.outer_clauses}"
        elif isinstance(node, exp.WithinGroup):
            for item in node.expression.expressions:
                key = self.value(item.this)
                if sort_key_of(key) != key.sql:
                    raise unfit(key, "sort by")
                call.within.append((key, _direction(item)))
        elif isinstance(node, exp.Order):
            call.inner_clauses = f" {self.order_by(node)}{call.inner_clauses}"
        elif isinstance(node, exp.Distinct):
            call.distinct = True
        else:
            call.inner_clauses += " IGNORE NULLS" if isinstance(node, exp.IgnoreNulls) else ""

    def _bind(self, function: Node, call: Call) -> str:
        """Give a lambda's parameters their values, and return the text that declares them."""
        if not call.arguments or not takes_lists(call.name):
            raise ProgrammingError(f"{call.name} does not take a lambda there.")
        items = call.arguments[0] = self.documents.as_list(call.arguments[0])
        names = []
        for position, parameter in enumerate(lambda_parameters(function)):
            name = quote_name(f"ddb_{parameter.name}")
            is_element = position < (2 if "reduce" in call.name else 1)
            variable = element_of(items, name) if is_element else Value(name, "BIGINT")
            self._variables[id(parameter)] = replace(variable, label=parameter.name)
            names.append(name)
        return f"lambda {', '.join(names)}: "

    def _comprehension(self, node: Node) -> Value:
        items = self.value(node.args["iterator"])
        for name, body in (
            ("list_filter", node.args.get("condition")),
            ("list_transform", node.this),
        ):
            if body:
                call = Call(name, [items])
                call.prefixes[1] = self._bind(node, call)
                call.arguments.append(self.value(body))
                items = self._calls.translate(call)
        return items

    def _scalar_subquery(self, node: Node, keyword: str = "") -> Value:
        query, columns = self._context.subquery(node)
        if len(columns) != 1:
            raise ProgrammingError(f"A subquery gives {len(columns)} columns, where one is needed.")
        return columns[0].at(f"{keyword}({query})", keyword and f"{columns[0].type}[]")

    def _other(self, node: Node) -> Value:
        if id(node) in self._context.tree.subqueries:
            return self._scalar_subquery(node)
        if isinstance(node, exp.Case):
            branches = node.args["ifs"]
            conditions = [
                self._comparison(node.this, "=", b.this) if node.this else self.value(b.this).sql
                for b in branches
            ]
            results = [self.value(branch.args["true"]) for branch in branches]
            default = node.args.get("default")
            return self._calls.choose(
                conditions, [*results, self.value(default) if default else NULL]
            )
        if isinstance(node, exp.Array):
            if len(node.expressions) == 1 and isinstance(node.expressions[0], exp.Comprehension):
                return self._comprehension(node.expressions[0])
            return self._calls.translate(
                Call("list_value", list(map(self.value, node.expressions)))
            )
        if isinstance(node, exp.Unnest | exp.Explode):
            items = list(map(self.value, node.expressions or [node.this]))
            return self._calls.translate(Call("unnest", items))
        if name := _SPELT_OUT.get(type(node)):
            return self._calls.translate(
                Call(name, [self.value(node.this), self.value(node.expression)])
            )
        if isinstance(node, exp.Bracket) and len(node.expressions) == 1:
            if not isinstance(node.expressions[0], exp.Slice):
                return self._subscript(self.value(node.this), self.value(node.expressions[0]))
        if isinstance(node, exp.Cast):
            return self._cast(node)
        if isinstance(
            node, exp.Star | exp.Alias | exp.Lambda | exp.Comprehension | exp.Any | exp.All
        ):
            raise ProgrammingError(f"Syntax error: {show(node)} is out of place.")
        return self._passed_through(node)

    def _cast(self, node: Node) -> Value:
        value, target = self.value(node.this), to_sql(node.args["to"])
        function = "TRY_CAST" if isinstance(node, exp.TryCast) else "CAST"
        if value.origins and target.endswith("]"):
            value = self.documents.as_list(value)
        if value.origins and DOCUMENT_TYPE in value.type and value.kind is Kind.LIST:
            value = as_text(value)
        if value.is_document or (
            target.startswith(("TEXT", "VARCHAR")) and not target.endswith("]")
        ):
            value = as_stable_text(value)
        if value.origins and DOCUMENT_TYPE in value.type:
            raise NotSupportedError("A struct that holds documents cannot be cast.")
        sql = f"{function}({value.sql} AS {target})"
        if target.startswith(("TIMESTAMP", "DATE")) and value.is_stored and value.kind is Kind.TEXT:
            # DuckDB's own cast drops an offset.
            sql = f"coalesce(CAST({as_moment(value).sql} AS {target}), {sql})"
        return Value(sql, lambda: self._context.session().type_of(f"SELECT CAST(NULL AS {target})"))

    def _passed_through(self, node: Node) -> Value:
        operands = self._prepared(node, [self.value(child) for child in _operands(node)])

        def template(sql: Sequence[str]) -> str:
            return to_sql(_with_operands(node, iter(sql)), copy=False)

        result = self._compose(template, *operands)
        if isinstance(node, exp.IntDiv) and result.from_stored and result.type == "DOUBLE":
            return replace(result, sql=f"trunc({result.sql})")  # as it would be were all whole
        if isinstance(node, exp.Bracket) and operands[0].kind is Kind.LIST:
            return operands[0].at(result.sql)
        check_operands(result, operands, "compute with")
        return result

    def _prepared(self, node: Node, operands: list[Value]) -> list[Value]:
        if isinstance(node, _ARITHMETIC):
            for operand in operands:
                if operand.is_document or operand.role is not Role.PLAIN:
                    if not any(other.type == "INTERVAL" for other in operands):
                        raise unfit(operand, "compute with")
            if isinstance(node, exp.Add | exp.Sub) and any(o.kind is Kind.TEXT for o in operands):
                if any(o.kind is Kind.MOMENT or o.type == "INTERVAL" for o in operands):
                    return list(map(as_moment, operands))
            return operands
        if isinstance(node, exp.Extract):
            return list(map(as_moment, operands))
        if isinstance(node, exp.AtTimeZone) and operands[0].kind in (Kind.TEXT, Kind.NULL):
            instant = f"CAST({as_moment(operands[0]).sql} AS TIMESTAMPTZ)"
            return [Value(instant, "TIMESTAMP WITH TIME ZONE"), *operands[1:]]
        if isinstance(node, exp.Bracket):
            if operands[0].is_document:
                raise NotSupportedError(
                    "A slice of a stored list is ambiguous. Use list_slice, which counts from 1."
                )
            return operands
        if isinstance(node, exp.DPipe):
            return list(map(as_stable_text, operands))
        if isinstance(node, exp.Struct | exp.Tuple | exp.ToMap):
            return operands
        return [as_text(operand) if operand.is_document else operand for operand in operands]


def _row(node: Node) -> list[Node]:
    node = bare(node)
    return list(node.expressions) if isinstance(node, exp.Tuple) else [node]


def _direction(item: Node) -> str:
    descending = " DESC" if item.args.get("desc") else ""
    return descending + (" NULLS FIRST" if item.args.get("nulls_first") else "")


def _is_syntax(node: Node) -> bool:
    is_map_body = isinstance(node, exp.Struct) and isinstance(node.parent, exp.ToMap)
    is_collation = isinstance(node.parent, exp.Collate) and node.arg_key == "expression"
    is_key = isinstance(node.parent, exp.PropertyEQ) and node.arg_key == "this" and node.is_string
    return isinstance(node, _SYNTAX) or is_map_body or is_collation or is_key


def _operands(node: Node) -> Iterator[Node]:
    for child in node.iter_expressions():
        if not _is_syntax(child):
            yield child
        elif not isinstance(child, exp.DataType):
            yield from _operands(child)


def _with_operands(node: Node, sql: Iterator[str]) -> Node:
    """A copy of a node with ready SQL in the place of each operand."""

    def copied(child: Any) -> Any:
        if isinstance(child, list):
            return list(map(copied, child))
        if not isinstance(child, Node):
            return child
        if isinstance(child, exp.DataType):
            return child.copy()
        if _is_syntax(child):
            return _with_operands(child, sql)
        text = next(sql)
        if isinstance(node, exp.Interval) and isinstance(child, exp.Literal):
            return child.copy()
        # A minus after a minus would start a comment.
        needs_parentheses = isinstance(node, exp.Interval | exp.Bracket) or text.startswith("-")
        return exp.Var(this=f"({text})" if needs_parentheses else text)

    return type(node)(**{name: copied(child) for name, child in node.args.items()})
