"""The rows that `LATERAL VIEW explode` and `posexplode` make."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ddbapi.engine.calls import Call
from ddbapi.engine.conversions import element_of
from ddbapi.engine.documents import has_documents
from ddbapi.engine.hive.collections import is_map, map_keys, map_values
from ddbapi.engine.hive.rules import HiveCall
from ddbapi.engine.values import NULL, Kind, Value
from ddbapi.errors import ProgrammingError

if TYPE_CHECKING:
    from ddbapi.engine.expressions import Expressions


def explode(
    function: str, items: Value, places: Sequence[str], expressions: Expressions
) -> tuple[str, list[Value]]:
    """The source's SQL, and its columns, which will be found at `places`."""
    hive = HiveCall(Call(function, [items]), expressions)
    if function == "explode" and len(places) == 2:
        if items.kind is Kind.LIST:
            raise ProgrammingError(f"explode gives one column for the array {items.label}.")
        keys, values = map_keys(hive, items), map_values(hive, items)
        columns = [element_of(keys, places[0]), element_of(values, places[1])]
        return f"(SELECT unnest({keys.sql}), unnest({values.sql}))", columns
    if is_map(items) or (items.is_document and hive.documents.holds_maps(items)):
        raise ProgrammingError(f"{items.label} is a map. Write explode(...) with AS key, value.")
    if has_documents(items) and items.kind is not Kind.LIST:
        listed, read = hive.documents.tagged_elements(items)
        element = read(places[-1])
    elif items.kind is Kind.NULL:
        listed, element = "CAST(NULL AS INTEGER[])", NULL
    elif items.kind is Kind.LIST or items.type == "?":
        listed, element = items.sql, element_of(items, places[-1])
    else:
        raise hive.wrong_type(items, "an array or a map")
    if function == "explode":
        return f"(SELECT unnest({listed}))", [element]
    position = f"CAST(generate_subscripts({listed}, 1) - 1 AS INTEGER)"
    return f"(SELECT {position}, unnest({listed}))", [Value(places[0], "INTEGER"), element]
