"""Results as an aligned table for people, or as tab-separated lines for programs."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from itertools import chain
from typing import TextIO

from ddbapi.cli.text import as_text, printable
from ddbapi.cursor import Cursor, TupleRow

# Rows held at once. The first batch also sets a table's column widths.
_BATCH = 1000


def write_tsv(cursor: Cursor[TupleRow], out: TextIO) -> None:
    """A line for each row, and no header, as hive prints."""
    while rows := cursor.fetchmany(_BATCH):
        out.write("".join("\t".join(map(_field, row)) + "\n" for row in rows))
        out.flush()


def _field(value: object) -> str:
    return r"\N" if value is None else printable(as_text(value).replace("\\", "\\\\"))


def write_table(cursor: Cursor[TupleRow], out: TextIO) -> None:
    """A header, the rows in full, and what they cost."""
    first = cursor.fetchmany(_BATCH)
    names = [printable(column.name) for column in cursor.description or ()]
    columns = [[row[at] for row in first] for at in range(len(names))]
    widths = [
        max(map(_width, [name, *map(_cell, values)]))
        for name, values in zip(names, columns, strict=True)
    ]
    numeric = [any(map(_is_number, values)) for values in columns]

    def write(cells: Sequence[str]) -> None:
        out.write("  ".join(map(_pad, cells, widths, numeric)).rstrip(" ") + "\n")

    write(names)
    write(["-" * width for width in widths])
    for row in chain(first, cursor):
        write([_cell(value) for value in row])
    stats = cursor.stats
    out.write(
        f"({_count(stats.rows_returned, 'row')}; {_count(stats.items_read, 'item')} read "
        f"in {_count(stats.requests, 'request')}; {stats.seconds:.3f} s)\n"
    )


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    return "'NULL'" if value == "NULL" else printable(as_text(value))


def _is_number(value: object) -> bool:
    return type(value) in (int, float, Decimal)


def _pad(cell: str, width: int, to_the_right: bool) -> str:
    gap = " " * (width - _width(cell))
    return gap + cell if to_the_right else cell + gap


def _width(text: str) -> int:
    """Terminal cells: none for a combining mark, two for a wide character."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
