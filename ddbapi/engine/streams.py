"""Arrow data as DuckDB takes it in."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import duckdb
import pyarrow as pa

# Starts a pass over the data, and gives each batch's columns.
Arrays = Callable[[], Iterator[list[pa.Array]]]
# DuckDB 1 hands filters to pyarrow, which judges NaN otherwise and lacks some operators.
# It keeps them to itself if any column is a string view.
_IS_DUCKDB_1 = duckdb.__version__.startswith("1.")
_GUARDS = [pa.field("ddb_guard", pa.string_view())] * _IS_DUCKDB_1
# These add filters while a query runs, which pyarrow would get all the same.
SETTINGS = {"disabled_optimizers": "join_filter_pushdown,top_n"} if _IS_DUCKDB_1 else {}


class Stream:
    """It starts afresh each time, as DuckDB may read a view more than once."""

    def __init__(self, schema: pa.Schema, arrays: Arrays) -> None:
        self._schema = pa.schema([*schema, *_GUARDS])
        self._arrays = arrays

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        reader = pa.RecordBatchReader.from_batches(self._schema, self._batches())
        return reader.__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for arrays in self._arrays():
            guards = [pa.nulls(len(arrays[0]), guard.type) for guard in _GUARDS]
            yield pa.RecordBatch.from_arrays([*arrays, *guards], schema=self._schema)
