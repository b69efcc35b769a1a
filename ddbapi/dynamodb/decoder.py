"""Turns raw pages into Arrow arrays, one for each path and tag.

pyarrow's JSON reader does the work off the GIL. It is always given a schema: its inference takes
text for timestamps, and is quadratic on maps whose keys differ. The schema lists only the tags
seen so far, since each absent field costs time, and widens when a page shows another.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ddbapi.dynamodb.numbers import profile_numbers
from ddbapi.dynamodb.splits import Page
from ddbapi.errors import DataError
from ddbapi.model.paths import Path, Step
from ddbapi.model.tables import Sample
from ddbapi.model.types import DOCUMENT_TAGS, Shape

MAX_COLUMNS = 5000
_TAG_TYPES = {
    "S": pa.string(),
    "N": pa.string(),
    "B": pa.string(),
    "BOOL": pa.bool_(),
    "NULL": pa.bool_(),
    "SS": pa.list_(pa.string()),
    "NS": pa.list_(pa.string()),
    "BS": pa.list_(pa.string()),
    "M": pa.struct([]),
    "L": pa.list_(pa.struct([])),
}
_NULL = msgspec.Raw(b"null")
_RawItem = dict[str, msgspec.Raw]
_raw_items = msgspec.json.Decoder(list[_RawItem]).decode


class _Document(msgspec.Struct, gc=False):
    M: _RawItem = {}
    L: list[msgspec.Raw] = []


_raw_document = msgspec.json.Decoder(_Document | None).decode


@dataclass
class Chunk:
    """A decoded page. An array holds the values of one tag; for M and L, their tagged JSON."""

    size: int
    arrays: dict[Path, dict[str, pa.Array]] = field(default_factory=dict)
    shapes: dict[Path, Shape] = field(default_factory=dict)


@dataclass
class _Branch:
    """The wanted paths under one value. A list's positions share the branch `0`."""

    tags: set[str] = field(default_factory=set)
    children: dict[Step, _Branch] = field(default_factory=dict)

    def fields(self) -> list[tuple[str, pa.DataType]]:
        return [(s, child.type()) for s, child in self.children.items() if isinstance(s, str)]

    def type(self) -> pa.DataType:
        types = {tag: _TAG_TYPES[tag] for tag in sorted(self.tags)}
        if fields := self.fields():
            types["M"] = pa.struct(fields)
        if 0 in self.children:
            types["L"] = pa.list_(self.children[0].type())
        return pa.struct(types)


class PageDecoder:
    """Decodes the pages of one read. Threads share it, and so share what it learns."""

    def __init__(self, table: str, paths: Iterable[Path], sample: Sample, discover: bool) -> None:
        """With `discover`, every attribute is decoded as well as `paths`."""
        self._table = table
        self._sample = sample
        self._discover = discover
        self._lock = threading.Lock()
        self._tags: dict[Path, frozenset[str]] = {}
        self._learn({path: self._likely_tags(path) for path in paths})

    def decode(self, page: Page) -> Chunk:
        if not page.size or not (self._tags or self._discover):
            return Chunk(page.size)
        reader = _PageReader(page)
        tags, schema = self._layout
        items = None
        if self._discover:
            if not any(known & DOCUMENT_TAGS for known in tags.values()):
                items = reader.parse_if_fitting(schema)
            if items is None:
                self._learn_names(reader.names())
                tags, schema = self._layout
        while True:
            items = reader.parse(schema) if items is None else items
            values = {path: _descend(items, path) for path in tags}
            unsettled = [path for path, found in values.items() if _has_other_tag(found)]
            if not unsettled:
                break
            self._learn({path: reader.tags_at(path) for path in unsettled})
            (tags, schema), items = self._layout, None
        chunk = Chunk(page.size)
        for path, found in values.items():
            if found.null_count < len(found):
                chunk.arrays[path], chunk.shapes[path] = _split_by_tag(found, path, reader)
        return chunk

    def _likely_tags(self, path: Path) -> frozenset[str]:
        outline = self._sample.find(path)
        return (outline and outline.shape.tags) or frozenset({"S", "N"})

    def _learn_names(self, names: set[str]) -> None:
        new: list[Path] = [(name,) for name in names if (name,) not in self._tags]
        if len(self._tags) + len(new) > MAX_COLUMNS:
            raise DataError(
                f"The items of {self._table} have more than {MAX_COLUMNS:,} attribute names, "
                "too many for columns. Name the ones you need, with attribute('name') if rare."
            )
        if new:
            self._learn({path: self._likely_tags(path) for path in new})

    def _learn(self, found: Mapping[Path, frozenset[str]]) -> None:
        with self._lock:
            tags = self._tags | {p: t | self._tags.get(p, t) for p, t in found.items()}
            root = _Branch()
            for path, path_tags in tags.items():
                branch = root
                for step in path:
                    branch = branch.children.setdefault(
                        0 if isinstance(step, int) else step, _Branch()
                    )
                branch.tags |= path_tags
            self._tags = tags
            self._layout = tags, pa.schema([("Items", pa.list_(pa.struct(root.fields())))])


class _PageReader:
    """The ways to look at one page."""

    def __init__(self, page: Page) -> None:
        self._items = page.items
        self._body = b'{"Items":%b}' % page.items
        self._raw: list[_RawItem] | None = None

    def parse(self, schema: pa.Schema, unexpected: str = "ignore") -> pa.StructArray:
        table = pyarrow.json.read_json(
            pa.BufferReader(self._body),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(self._body) + 1),
            pyarrow.json.ParseOptions(schema, True, unexpected),
        )
        return table.column(0).chunk(0).values

    def parse_if_fitting(self, schema: pa.Schema) -> pa.StructArray | None:
        """None if the page has a name or a tag that the schema lacks."""
        try:
            return self.parse(schema, "error")
        except pa.ArrowInvalid:
            return None

    def _raw_items(self) -> list[_RawItem]:
        if self._raw is None:
            self._raw = _raw_items(self._items)
        return self._raw

    def names(self) -> set[str]:
        return set[str]().union(*self._raw_items())

    def raw_at(self, path: Path) -> list[msgspec.Raw]:
        """Each item's tagged JSON at a path, or `null`."""
        name = str(path[0])
        values = [item.get(name, _NULL) for item in self._raw_items()]
        for step in path[1:]:
            values = [_raw_child(_raw_document(value), step) for value in values]
        return values

    def tags_at(self, path: Path) -> frozenset[str]:
        tags = frozenset[str]().union(*map(_raw_items_or_none, self.raw_at(path)))
        if not tags <= _TAG_TYPES.keys():
            raise DataError(f"A value has a type that ddbapi does not know: {', '.join(tags)}.")
        return tags


def _raw_items_or_none(raw: msgspec.Raw) -> Any:
    return msgspec.json.decode(raw, type=_RawItem | None) or ()


def _raw_child(document: _Document | None, step: Step) -> msgspec.Raw:
    if document is None:
        return _NULL
    if isinstance(step, str):
        return document.M.get(step, _NULL)
    return document.L[step] if step < len(document.L) else _NULL


def _child(parent: pa.StructArray, name: str) -> pa.Array:
    # The JSON reader nulls the children of a null struct, so there is no mask to combine.
    return parent.field(parent.type.get_field_index(name))


def _descend(items: pa.StructArray, path: Path) -> pa.StructArray:
    values = _child(items, str(path[0]))
    for step in path[1:]:
        if isinstance(step, str):
            values = _child(_child(values, "M"), step)
        else:
            lists = _child(values, "L")
            offsets = lists.offsets.to_numpy().astype(np.int64)
            positions = offsets[:-1] + step
            values = lists.values.take(pa.array(positions, mask=positions >= offsets[1:]))
    return values


def _tagged(values: pa.StructArray) -> Iterator[tuple[str, pa.Array]]:
    for position, tag in enumerate(values.type):
        array = values.field(position)
        if array.null_count < len(array):
            yield tag.name, array


def _has_other_tag(values: pa.StructArray) -> bool:
    known = sum(len(array) - array.null_count for _, array in _tagged(values))
    return bool(known < len(values) - values.null_count)


def _split_by_tag(
    values: pa.StructArray, path: Path, reader: _PageReader
) -> tuple[dict[str, pa.Array], Shape]:
    arrays = dict(_tagged(values))
    shape = Shape(frozenset(arrays) - {"NULL"})
    if "N" in arrays:
        arrays["N"], profile = profile_numbers(arrays["N"])
        shape |= Shape(numbers=profile)
    if "NS" in arrays:
        sets = arrays["NS"]
        members, profile = profile_numbers(sets.values)
        arrays["NS"] = pa.ListArray.from_arrays(sets.offsets, members, mask=sets.is_null())
        shape |= Shape(numbers=profile)
    if shape.tags & DOCUMENT_TAGS:
        # JSON cannot hold a raw NUL, so one joined buffer splits back into the same values.
        joined = pa.array([b"\0".join(reader.raw_at(path))], pa.binary())
        raw = pc.split_pattern(joined, b"\0").values.view(pa.string())
        for tag in shape.tags & DOCUMENT_TAGS:
            arrays[tag] = pc.if_else(arrays[tag].is_valid(), raw, pa.scalar(None, pa.string()))
    return arrays, shape
