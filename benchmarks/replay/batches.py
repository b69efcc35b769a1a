"""BatchWriteItem, which is only acknowledged. Its items are decoded after the clock has stopped."""

from collections.abc import Container
from typing import Any, Literal

from msgspec import Raw, Struct, json

from benchmarks.replay.errors import Refusal

_MOST_ITEMS = 25
_UNIT_BYTES = 1024


class _Batch(Struct, rename="pascal", forbid_unknown_fields=True):
    request_items: dict[str, list[Raw]]
    return_consumed_capacity: Literal["NONE", "TOTAL"] = "NONE"


_decode = json.Decoder(_Batch).decode


def acknowledge(tables: Container[str], body: bytes) -> dict[str, Any]:
    batch = _decode(body)
    (name, puts), *others = batch.request_items.items()
    if others:
        raise Refusal("The replay server implements batches of one table only")
    if name not in tables:
        raise Refusal("Requested resource not found", "ResourceNotFoundException")
    if not 1 <= len(puts) <= _MOST_ITEMS:
        raise Refusal(f"A batch takes 1 to {_MOST_ITEMS} items")
    if max(map(len, puts)) > _UNIT_BYTES:
        raise Refusal("The replay server implements only items that cost one unit")
    reply: dict[str, Any] = {"UnprocessedItems": {}}
    if batch.return_consumed_capacity == "TOTAL":
        reply["ConsumedCapacity"] = [{"CapacityUnits": float(len(puts)), "TableName": name}]
    return reply
