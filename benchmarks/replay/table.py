"""A table's items in DynamoDB's order, cut into segments, partitions and pages."""

from bisect import bisect_left
from hashlib import blake2b
from itertools import accumulate
from typing import Any

from msgspec import json

from benchmarks.replay.errors import Refusal
from benchmarks.replay.projection import Projection
from benchmarks.wire import Item, item_size

PAGE_BYTES = 1024 * 1024
_HASHES = 2**64


def _hash(partition: str) -> int:
    return int.from_bytes(blake2b(partition.encode(), digest_size=8).digest(), "big")


class Table:
    """Items are known by their position in hash order. Keys are strings."""

    def __init__(self, name: str, key_names: tuple[str, ...], encoded: list[bytes]) -> None:
        self.name = name
        self.key_names = key_names
        entries = []
        for text in encoded:
            item = json.decode(text)
            key = tuple([item[name]["S"] for name in key_names])
            entries.append((_hash(key[0]), key, item_size(item), text))
        entries.sort()
        self._hashes, self._keys, sizes, self._items = list(zip(*entries, strict=True)) or [()] * 4
        self._offsets = list(accumulate(sizes, initial=0))
        self._positions = {key: position for position, key in enumerate(self._keys)}
        self._projected: dict[Projection, list[bytes]] = {}

    def __len__(self) -> int:
        return len(self._items)

    def size(self, span: range) -> int:
        return self._offsets[span.stop] - self._offsets[span.start]

    def find(self, key: Item) -> range:
        """The item with this key, or an empty span."""
        if key.keys() != set(self.key_names) or any("S" not in part for part in key.values()):
            raise Refusal("The provided key element does not match the schema")
        position = self._positions.get(tuple(key[name]["S"] for name in self.key_names))
        return range(0) if position is None else range(position, position + 1)

    def key_at(self, position: int) -> dict[str, Any]:
        parts = zip(self.key_names, self._keys[position], strict=True)
        return {name: {"S": part} for name, part in parts}

    def segment(self, index: int, total: int) -> range:
        return self._between(_HASHES * index // total, _HASHES * (index + 1) // total)

    def partition(self, value: str) -> range:
        return self._between(_hash(value), _hash(value) + 1)

    def _between(self, low: int, high: int) -> range:
        return range(bisect_left(self._hashes, low), bisect_left(self._hashes, high))

    def page(self, span: range, limit: int | None) -> tuple[range, bool]:
        """The first page of a span, and whether a limit rather than the span's end cut it.

        Like DynamoDB, it counts whole items whatever the projection, keeps the item that crosses
        1 MB, and does not look ahead: a page that is exactly full is followed by an empty one.
        """
        stop = bisect_left(self._offsets, self._offsets[span.start] + PAGE_BYTES)
        if limit is not None:
            stop = min(stop, span.start + limit)
        return range(span.start, min(stop, span.stop)), stop <= span.stop

    def encoded(self, span: range, projection: Projection | None) -> bytes:
        """The items of a span as JSON, with commas between them."""
        if projection is None:
            return b",".join(self._items[span.start : span.stop])
        # Projecting the whole table once makes a page of any segment count a mere join, so a
        # trial of segment counts needs no warm-up for each.
        if projection not in self._projected:
            self._projected[projection] = [
                json.encode(projection.apply(json.decode(text))) for text in self._items
            ]
        return b",".join(self._projected[projection][span.start : span.stop])
