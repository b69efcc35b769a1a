"""Python values as DuckDB literals. This is the only way that a value gets into its SQL."""

from __future__ import annotations

import datetime
from decimal import Decimal
from typing import Any

from ddbapi.model.numbers import MAX_DIGITS


def text_literal(text: str) -> str:
    if "\0" in text:  # DuckDB's parser would take it for the end of the statement
        return f"decode({literal(text.encode())})"
    return "'" + text.replace("'", "''") + "'"


def decimal_type(number: Decimal) -> str | None:
    """The smallest DECIMAL that holds a number as it is written, if any does."""
    whole, _, fraction = format(number, "f").lstrip("-0").partition(".")
    width = max(len(whole) + len(fraction), 1)
    return f"DECIMAL({width},{len(fraction)})" if width <= MAX_DIGITS else None


def literal(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    if isinstance(value, str):
        return text_literal(value)
    if isinstance(value, int) and abs(value) < 10**MAX_DIGITS:
        return f"({value})" if value < 0 else str(value)
    if isinstance(value, int | Decimal):
        return f"CAST('{Decimal(value):f}' AS {decimal_type(Decimal(value)) or 'VARCHAR'})"
    if isinstance(value, float):
        return f"CAST('{value!r}' AS DOUBLE)"
    if isinstance(value, bytes):
        return f"unhex('{value.hex()}')"
    if isinstance(value, datetime.datetime):
        if value.utcoffset() is None:
            return f"CAST('{value.isoformat()}' AS TIMESTAMP)"
        return f"CAST('{value.astimezone(datetime.timezone.utc).isoformat()}' AS TIMESTAMPTZ)"
    if isinstance(value, datetime.date):
        return f"CAST('{value.isoformat()}' AS DATE)"
    if isinstance(value, datetime.time):
        return f"CAST('{value.isoformat()}' AS {'TIMETZ' if value.tzinfo else 'TIME'})"
    if isinstance(value, datetime.timedelta):
        return f"to_microseconds({value // datetime.timedelta(microseconds=1)})"
    raise TypeError(type(value))
