"""The values that a statement writes, in DynamoDB's own types."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import msgspec
from sqlglot import exp

from ddbapi.engine.expressions import literal_value
from ddbapi.engine.values import Kind, Value
from ddbapi.errors import DataError
from ddbapi.execute.conversion import python_values
from ddbapi.execute.result import Result
from ddbapi.model.types import SET_TAGS, Role
from ddbapi.model.values import Tagged, parse_tagged
from ddbapi.sql.dialect import Node
from ddbapi.sql.operators import bare

_parse_members = msgspec.json.Decoder(float_hook=Decimal).decode


def plain_reader(node: Node) -> Callable[[Mapping[str, Any]], Any]:
    """For a value that is just written down: how to get it, given the caller's parameters."""
    node = bare(node)
    if isinstance(node, exp.Placeholder):
        return operator.itemgetter(node.name)
    if isinstance(node, exp.Struct):
        members = {part.this.name: plain_reader(part.expression) for part in node.expressions}
        return lambda given: {name: read(given) for name, read in members.items()}
    if isinstance(node, exp.Array):
        elements = list(map(plain_reader, node.expressions))
        return lambda given: [read(given) for read in elements]
    value = literal_value(node)
    return lambda _: value


def written_rows(result: Result) -> Iterator[tuple[Any, ...]]:
    """A write's query, as values that `to_tagged` takes. Hidden columns follow the visible ones."""
    for column in result.values:
        if column.role is Role.MIXED and column.tagged is None:
            raise DataError(
                f"{column.label} holds several types, and after grouping, a union or a function "
                "they can no longer be told apart. Select it as it is, or cast it."
            )
        if (
            re.search(r"\b(DOUBLE|FLOAT)\b", column.type)
            and column.from_stored
            and column.shape is None
        ):
            raise DataError(
                "A value to write was computed in floating point, so it is not exact. "
                "Cast it to a DECIMAL, or to DOUBLE to accept that."
            )
    while (batch := result.raw_batch()) is not None:
        columns = [
            python_values(array, kind, document=parse_tagged)
            for array, kind in zip(batch.columns, result.duckdb_types, strict=True)
        ]
        visible, hidden = columns[: len(result.values)], iter(columns[len(result.values) :])
        retyped = [
            list(map(_from_mixed, values, next(hidden)))
            if column.tagged
            else _retyped(values, column)
            for values, column in zip(visible, result.values, strict=True)
        ]
        yield from zip(*retyped, *hidden, strict=True)


def _retyped(values: list[Any], column: Value) -> list[Any]:
    """Undo what SQL did to show a set, or a number that no type holds."""
    if column.role is Role.DIGITS:
        if "NaN" in values:
            raise DataError("The arithmetic has no result: it divides by zero, or overflows.")
        values = list(map(_as_numbers, values))
    if column.shape and column.shape.tags and column.shape.tags <= SET_TAGS:
        if column.kind is Kind.LIST:
            return [None if members is None else frozenset(members) for members in values]
    return values


def _as_numbers(digits: Any) -> Any:
    if isinstance(digits, list):
        return list(map(_as_numbers, digits))
    return None if digits is None else Decimal(digits)


def _from_mixed(text: str | None, tagged: str | None) -> Any:
    """`tagged` is the whole value, or only its tag; it is left out for text."""
    if text is None or tagged is None:
        return text
    if not tagged.endswith('":null}'):
        return parse_tagged(tagged)
    tag = tagged[2 : -len('":null}')]
    if tag == "B":
        return Tagged(B=text)
    content = _parse_members(text)
    return Tagged(BS=content) if tag == "BS" else content if tag == "BOOL" else frozenset(content)
