"""Items in DynamoDB's JSON form, and their size as the service counts it."""

from decimal import Decimal
from typing import Any

Item = dict[str, Any]


def to_wire(item: Item) -> Item:
    return {name: _tagged(value) for name, value in item.items()}


def _tagged(value: Any) -> Item:
    match value:
        case str():
            return {"S": value}
        case bool():
            return {"BOOL": value}
        case int():
            return {"N": str(value)}
        case Decimal():
            digits = format(value, "f")
            # DynamoDB keeps no trailing zeros, so one column holds "12", "12.5" and "12.55".
            return {"N": digits.rstrip("0").rstrip(".") if "." in digits else digits}
        case dict():
            return {"M": to_wire(value)}
        case list():
            return {"L": [_tagged(element) for element in value]}
    raise TypeError(f"No wire form for {type(value).__name__}")


def item_size(item: Item) -> int:
    return sum([len(name.encode()) + _value_size(value) for name, value in item.items()])


def _value_size(tagged: Item) -> int:
    ((tag, value),) = tagged.items()
    match tag:
        case "S":
            return len(value.encode())
        case "N":
            significant = value.lstrip("-").replace(".", "").strip("0")
            return 1 + (len(significant) + 1) // 2
        case "BOOL":
            return 1
        case "M":
            return 3 + len(value) + item_size(value)
        case "L":
            return 3 + len(value) + sum(map(_value_size, value))
    raise TypeError(f"No size for type {tag}")
