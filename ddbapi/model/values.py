"""DynamoDB's tagged values, such as `{"N": "1.5"}`, as Python values and as text."""

from __future__ import annotations

import base64
from decimal import Decimal
from typing import Any

import msgspec

from ddbapi.model.numbers import number_text

Tagged = dict[str, Any]
Item = dict[str, Tagged]
# What a key or a pushed comparison can hold.
Scalar = str | Decimal | bytes | bool

parse_tagged = msgspec.json.Decoder(Tagged).decode


def _digits(value: Any) -> msgspec.Raw:
    return msgspec.Raw(number_text(value))


class _Number(Decimal):
    """Makes msgspec call `_digits`: it would write small Decimals with an exponent."""


_encode = msgspec.json.Encoder(decimal_format="number", order="sorted", enc_hook=_digits).encode


def tag_of(value: Scalar) -> str:
    if isinstance(value, str):
        return "S"
    if isinstance(value, bool):
        return "BOOL"
    return "B" if isinstance(value, bytes) else "N"


def _number(text: str) -> int | Decimal:
    if text.isdigit():
        return int(text)
    digits = number_text(Decimal(text))
    return Decimal(digits) if "." in digits else int(digits)


def to_python(tagged: Tagged, number: Any = _number) -> Any:
    """A value as it appears inside a document. Numbers are exact; sets are sorted lists."""
    ((tag, value),) = tagged.items()
    if tag == "S" or tag == "BOOL":
        return value
    if tag == "N":
        return number(value)
    if tag == "M":
        return {name: to_python(child, number) for name, child in value.items()}
    if tag == "L":
        return [to_python(child, number) for child in value]
    if tag == "B":
        return base64.b64decode(value)
    if tag == "NULL":
        return None
    return sorted(to_python({tag[0]: member}, number) for member in value)


def to_json(value: Any) -> str:
    """JSON with sorted keys, every digit, and binary in base64: equal values give equal text."""
    return _encode(value).decode()


def tagged_json(tagged: Tagged) -> str:
    return to_json(to_python(tagged, _Number))


def tagged_text(tagged: Tagged) -> str | None:
    """A value as it appears in a column of several types."""
    ((tag, value),) = tagged.items()
    if tag in ("S", "B"):
        return str(value)
    return None if tag == "NULL" else tagged_json(tagged)


def canonical(tagged: Tagged) -> Tagged:
    """The same value with one spelling for each number and one order for each set."""
    ((tag, value),) = tagged.items()
    if tag == "M":
        return {tag: {name: canonical(child) for name, child in value.items()}}
    if tag == "L":
        return {tag: [canonical(child) for child in value]}
    if tag == "N":
        return {tag: number_text(Decimal(value))}
    if tag in ("SS", "NS", "BS"):
        return {tag: sorted(canonical({tag[0]: member})[tag[0]] for member in value)}
    return tagged
