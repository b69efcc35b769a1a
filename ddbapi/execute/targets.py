"""The table that a statement writes to: how its columns become attributes, and what fits."""

from __future__ import annotations

import datetime
import uuid
from collections.abc import Mapping, Sequence

import msgspec
import pyarrow as pa

from ddbapi.dynamodb.declared import DeclaredDecoder, MalformedItem
from ddbapi.dynamodb.encoder_values import NULL, Unstorable, storable_number, writer_of
from ddbapi.dynamodb.items import as_set, checked_json, key_of, show_key
from ddbapi.dynamodb.metadata import find_table
from ddbapi.dynamodb.pages import Page
from ddbapi.errors import DataError, IntegrityError, NotSupportedError, ProgrammingError
from ddbapi.execute.run import Run
from ddbapi.execute.samples import sample_at_hand
from ddbapi.model.changes import Change
from ddbapi.model.definitions import MappedTable, Name
from ddbapi.model.mapping import mapping_of
from ddbapi.model.numbers import number_text, parse_number
from ddbapi.model.paths import Path, show_path
from ddbapi.model.types import SET_TAGS
from ddbapi.model.values import Item, Tagged
from ddbapi.sql.structure import undeclared_name

ROW_ID = "ddbapi_row_id"  # the key of a table that was created without one


class Target:
    def __init__(self, run: Run, name: Name, definition: MappedTable | None) -> None:
        self.declared = definition
        self._run = run
        self._mapping = mapping_of(definition) if definition else None
        stored_name = self._mapping.table_name if self._mapping else undeclared_name(name)
        self.table = find_table(run.gateway, stored_name or name.table)
        self.settings = {**run.settings, **(definition.properties if definition else {})}
        self._required: list[str] = []
        # Attributes that are not stored the way their Python value would be.
        self._recast = {n: "N" for n, key in self.table.all_keys.items() if key.tag == "N"}
        if definition and self._mapping:
            if self._mapping.whole_item:
                raise NotSupportedError("A whole-item table is written by INSERT OVERWRITE.")
            required = msgspec.json.decode(definition.properties.get("ddbapi.not_null", "[]"))
            self._required = [self.attribute(column) for column in required]
            attributes, tags = self._mapping.attributes, self._mapping.tags
            self._recast |= {attributes[c]: t for c, t in tags.items() if t in (*SET_TAGS, "N")}
            self._types = {attributes[name]: kind for name, kind in definition.columns}

    @property
    def column_names(self) -> list[str] | None:
        return [column.name for column in self.declared.columns] if self.declared else None

    def attribute(self, column: str, item: Item | None = None) -> str:
        """The attribute that a name stands for, by the rules for reading it."""
        known: Mapping[str, str]
        if self._mapping:
            known = self._mapping.attributes
        else:
            names = [*self.table.all_keys]
            if item is not None:  # an UPDATE must write the attribute that it would read
                names += [*item, *sample_at_hand(self._run, self.table).names]
            known = dict(zip(names, names, strict=True))
        if column in known:
            return known[column]
        alike = {known[name] for name in known if name.lower() == column.lower()}
        if len(alike) > 1:
            raise ProgrammingError(f"{column} could mean {' or '.join(sorted(alike))}.")
        if not alike and self.declared:
            raise ProgrammingError(f"{self.declared.name.table} has no column {column}.")
        return alike.pop() if alike else column

    def new_item(self, attributes: Sequence[str], values: Sequence[Tagged | None]) -> Item:
        item = {name: value for name, value in zip(attributes, values, strict=True) if value}
        for name in self._recast:
            if name in item and item[name].N is None:
                self._store(item, name, item[name])
        if self._mapping and self._mapping.writes_nulls:
            absent = (name for name in attributes if name not in self.table.all_keys)
            item = dict.fromkeys(absent, NULL) | item
        if ROW_ID in self.table.keys.by_name:
            item.setdefault(ROW_ID, Tagged(uuid.uuid4().hex))
        return item

    def assign(self, item: Item, path: Path, value: Tagged | None) -> str:
        """Change an item in place. Gives the attribute that was changed."""
        name = self.attribute(str(path[0]), item)
        if len(path) > 1:
            value = _assigned(item.get(name), path, 1, value)
        else:
            value = _like(item.get(name), value)
        before = item.get(name)
        self._store(item, name, value)
        if name in self.table.keys.by_name and item.get(name) != before:
            raise ProgrammingError(f"The key {name} cannot be changed. Insert a new row instead.")
        return name

    def change(self, item: Item, row: int) -> Change:
        """A write of the whole item, with no guards yet."""
        json = checked_json(item, self.table)
        key = key_of(item, self.table)
        for name in self._required:
            if item.get(name, NULL).NULL:
                raise IntegrityError(
                    f"Row {row} ({show_key(key)}) has no {name}, which is NOT NULL."
                )
        return Change(key, json, row)

    def check_types(self, changes: Sequence[Change]) -> None:
        """What is written must be readable as declared."""
        written = [change for change in changes if change.item is not None]
        if not self.declared or not self._mapping or not written:
            return
        touched = [change.touched for change in written]
        names = None if None in touched else frozenset[str]().union(*filter(None, touched))
        attributes = self._mapping.attributes
        columns = [c for c in self.declared.columns if names is None or attributes[c.name] in names]
        properties = {**self.declared.properties, "ddbapi.malformed": "error"}
        strict = MappedTable(
            name=self.declared.name, columns=self.declared.columns, properties=properties
        )
        page = Page(b"[%b]" % b",".join(change.item or b"" for change in written), len(written))
        try:
            DeclaredDecoder(strict, columns, list(self.table.keys.by_name), lambda _: None).decode(
                page
            )
        except MalformedItem as error:
            reason = str(error).partition(" Declare another")[0]
            raise DataError(f"Row {written[error.row].row} cannot be written. {reason}") from None

    def unstorable(self, row: int, reason: Unstorable) -> DataError:
        return DataError(f"Row {row} cannot be written to {self.table.name}: it has {reason}.")

    def _store(self, item: Item, name: str, value: Tagged | None) -> None:
        tag = self._recast.get(name)
        if value and value.L is not None and tag in SET_TAGS:
            value = as_set(value.L)
        elif value and value.S is not None and tag == "N":
            value = self._as_number(name, value.S) or value
        elif value and value.S and self.declared and self._types.get(name) == pa.date32():
            value = Tagged(value.S.removesuffix("T00:00:00"))  # a date plus days is a timestamp
        if value:
            item[name] = value
        else:
            item.pop(name, None)

    def _as_number(self, name: str, text: str) -> Tagged | None:
        if self.declared and pa.types.is_timestamp(kind := self._types.get(name, pa.null())):
            try:
                moment = datetime.datetime.fromisoformat(text)
            except ValueError:
                return None
            if moment.tzinfo:
                moment = moment.astimezone(datetime.timezone.utc).replace(tzinfo=None)
            return writer_of(kind, "N", False)(moment)
        number = parse_number(text)
        return None if number is None else Tagged(None, storable_number(number_text(number)))


def _like(before: Tagged | None, value: Tagged | None) -> Tagged | None:
    """SQL sees a set as a list, and it stays a set."""
    if value and value.L is not None and before and before.tag in SET_TAGS:
        return as_set(value.L)
    return value


def _assigned(
    document: Tagged | None, path: Path, depth: int, value: Tagged | None
) -> Tagged | None:
    """A copy of a document with one place changed. Missing maps on the way are made."""
    if depth == len(path):
        return _like(document, value)
    step = path[depth]
    if document is None or document.NULL:
        if value is None:
            return document
        document = Tagged(M={}) if isinstance(step, str) else Tagged(L=[])
    if isinstance(step, str) and document.M is not None:
        members = dict(document.M)
        alike = [name for name in members if name.lower() == step.lower()]
        name = alike[0] if step not in members and len(alike) == 1 else step
        if child := _assigned(members.pop(name, None), path, depth + 1, value):
            members[name] = child
        return Tagged(M=members)
    if isinstance(step, int) and document.L is not None and step <= len(document.L):
        elements = document.L
        child = _assigned(elements[step] if step < len(elements) else None, path, depth + 1, value)
        return Tagged(L=[*elements[:step], child or NULL, *elements[step + 1 :]])
    needed = "map" if isinstance(step, str) else f"list of at least {step} elements"
    raise Unstorable(f"no {needed} at {show_path(path[:depth])}")
