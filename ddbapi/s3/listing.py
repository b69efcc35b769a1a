"""Which files a table has, and which partitions its folders suggest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ddbapi.errors import DataError
from ddbapi.model.definitions import FileTable, Partition, PartitionValues
from ddbapi.s3.locations import folder_of, is_data, is_hidden, name_of
from ddbapi.s3.partitions import parse_folder, typed_values
from ddbapi.s3.snapshots import take_snapshot
from ddbapi.s3.stores import FileInfo, Stores


def list_files(
    stores: Stores, table: FileTable, partitions: Sequence[Partition] | None
) -> list[tuple[FileInfo, PartitionValues]]:
    """The data files of these partitions, or for None those at the table's location."""
    if partitions is None:
        partitions = [Partition((), table.location)]
    snapshot = take_snapshot(stores, table.location, [p.location for p in partitions])
    return [
        (file, values)
        for values, location in partitions
        for file in snapshot.under(location)
        if file.size and is_data(file.url, location)
    ]


def find_partitions(stores: Stores, table: FileTable) -> list[Partition]:
    """The folders with data whose names follow the table's partition columns."""
    names = [column.name.lower() for column in table.partition_columns]
    found: dict[PartitionValues, str] = {}
    for folders in _data_folders(stores, table.location):
        levels = list(_levels(folders[: len(names)]))
        if [name for name, _ in levels] != names or is_hidden("/".join(folders[len(names) :])):
            continue
        location = table.location + "".join(f"{folder}/" for folder in folders[: len(names)])
        values = tuple(value for _, value in levels)
        if values not in found:
            typed_values(table.partition_columns, values, f"The folder {location}")
        if found.setdefault(values, location) != location:
            raise DataError(
                f"The folders {found[values]} and {location} name the same partition. "
                "Move their files into one."
            )
    return [Partition(values, location) for values, location in found.items()]


def partition_names(stores: Stores, location: str) -> list[tuple[str, list[str]]]:
    """The `column=value` levels under a location, each with its distinct values but NULL."""
    layouts: dict[tuple[str, ...], str] = {}
    values: dict[str, set[str | None]] = {}
    for folders in _data_folders(stores, location):
        if is_hidden(path := "".join(f"{folder}/" for folder in folders)):
            continue
        levels = list(_levels(folders))
        layouts.setdefault(tuple(name for name, _ in levels), location + path)
        for name, value in levels:
            values.setdefault(name, set()).add(value)
    if len(layouts) > 1:
        first, second, *_ = layouts.values()
        raise DataError(
            f"The files in {first} and {second} are not partitioned alike. "
            "Declare the table's columns and partitions, or give a narrower location."
        )
    return [(name, sorted(filter(None, found))) for name, found in values.items()]


def _data_folders(stores: Stores, location: str) -> list[list[str]]:
    """The path from the location to each folder that has files, hidden folders included."""
    paths = {
        folder_of(file.url)[len(location) :]
        for file in take_snapshot(stores, location, [location]).files
        if name_of(file.url) and is_data(file.url, folder_of(file.url))
    }
    return [path.split("/")[:-1] for path in sorted(paths)]


def _levels(folders: list[str]) -> Iterator[tuple[str, str | None]]:
    for folder in folders:
        if not (level := parse_folder(folder)):
            return
        yield level
