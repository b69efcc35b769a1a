"""Matches a statement's placeholders with the caller's values."""

from __future__ import annotations

import datetime
import math
import numbers
import sys
import uuid
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, NamedTuple

from sqlglot import exp

from ddbapi.errors import DataError, ProgrammingError
from ddbapi.sql.dialect import Node

Parameters = Sequence[Any] | Mapping[str, Any]
_AS_THEY_ARE = (type(None), bool, int, bytes, datetime.date, datetime.time, datetime.timedelta)
_MAX_EXPONENT = 9999


class Placeholders(NamedTuple):
    """Placeholders by the names that they have in the tree."""

    positional: tuple[str, ...] = ()
    named: frozenset[str] = frozenset()

    def bind(self, given: Parameters | None) -> dict[str, Any]:
        if self.named:
            if not isinstance(given, Mapping):
                raise ProgrammingError("Give the values of :name placeholders in a mapping.")
            if missing := sorted(name for name in self.named if name not in given):
                raise ProgrammingError(f"No value was given for :{', :'.join(missing)}.")
            return {name: _plain(given[name]) for name in self.named}
        if given is None or (isinstance(given, Mapping) and not self.positional):
            given = ()
        if isinstance(given, str | bytes) or not isinstance(given, Sequence):
            raise ProgrammingError("Give the values of ? placeholders in a list or a tuple.")
        if len(given) != len(self.positional):
            raise ProgrammingError(
                f"Give one value for each ? placeholder: {len(self.positional)}, not {len(given)}."
            )
        return dict(zip(self.positional, map(_plain, given), strict=True))


def find_placeholders(node: Node) -> Placeholders:
    names = {placeholder.name for placeholder in node.find_all(exp.Placeholder)}
    positional = sorted((n for n in names if n.startswith("?")), key=lambda n: int(n[1:]))
    named = frozenset(names.difference(positional))
    if any(name.isdigit() for name in named) or node.find(exp.Parameter):
        raise ProgrammingError("Write placeholders as ? or as :name.")
    if positional and named:
        raise ProgrammingError("Use ? or :name placeholders in a statement, not both.")
    return Placeholders(tuple(positional), named)


def _plain(value: Any) -> Any:
    """The value as a built-in type. NaN is NULL, as it is to pandas."""
    if isinstance(value, str):
        try:
            return str.encode(value).decode()  # also strips a subclass, such as an enum
        except UnicodeEncodeError as error:
            raise DataError("A text parameter is not valid Unicode.") from error
    if type(value) in _AS_THEY_ARE:
        return value
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if numpy and isinstance(value, numpy.datetime64):
        return value.astype("datetime64[us]").item()
    if numpy and isinstance(value, numpy.floating):
        value = float(str(value))  # a float32 keeps its shortest digits
    elif numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _plain(value.tolist())
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, Decimal):
        if not value.is_finite():
            return _plain(float("nan") if value.is_nan() else float(value))
        if abs(value.adjusted()) > _MAX_EXPONENT:
            raise DataError("A number parameter is out of range.")
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, _AS_THEY_ARE[3:]):
        return value
    if isinstance(value, uuid.UUID):
        return str(value)
    if hasattr(value, "__bytes__") or isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {_plain(name): _plain(child) for name, child in value.items()}
    if (
        isinstance(value, Set)
        and len({isinstance(m, numbers.Number) or type(m) for m in value}) < 2
    ):
        return sorted(map(_plain, value))
    if isinstance(value, list | tuple):
        return [_plain(child) for child in value]
    raise ProgrammingError(f"A parameter cannot be of type {type(value).__name__}.")
