"""Sales as files in a Hive layout, one for each month, and the table that describes them."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.datasets import Dataset
from benchmarks.replay import bucket
from benchmarks.wire import Item

SCHEMA = pa.schema(
    {"sale_id": pa.string(), "buyer": pa.string(), "sold_at": pa.int32(), "amount": pa.float64()}
)
_STORAGE = {
    "tsv": r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'",
    "parquet": "STORED AS PARQUET",
}


@dataclass(frozen=True)
class Archive:
    dataset: Dataset
    format: Literal["tsv", "parquet"]

    @property
    def location(self) -> str:
        return f"s3://{bucket.NAME}/{self.dataset.name}/"

    @property
    def definition(self) -> list[str]:
        return [
            f"CREATE EXTERNAL TABLE {self.dataset.name} "
            "(sale_id string, buyer string, sold_at int, amount double) "
            "PARTITIONED BY (year string, month string) "
            f"{_STORAGE[self.format]} LOCATION '{self.location}'",
            f"ALTER TABLE {self.dataset.name} RECOVER PARTITIONS",
        ]

    def files(self, sales: list[Item]) -> dict[str, bytes]:
        encode = _tsv if self.format == "tsv" else _parquet
        return {
            f"{self.dataset.name}/year={year}/month={month:02}/part-0.{self.format}": encode(part)
            for (year, month), part in by_month(sales).items()
        }


def by_month(sales: list[Item]) -> dict[tuple[int, ...], list[Item]]:
    months = defaultdict(list)
    for sale in sales:
        months[time.gmtime(sale["sold_at"])[:2]].append(sale)
    return months


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="snappy")
    return sink.getvalue().to_pybytes()


def _tsv(sales: list[Item]) -> bytes:
    line = "\t".join(f"{{{name}}}" for name in SCHEMA.names) + "\n"
    return "".join(map(line.format_map, sales)).encode()


def _parquet(sales: list[Item]) -> bytes:
    columns = {name: [sale[name] for sale in sales] for name in SCHEMA.names}
    columns["amount"] = list(map(float, columns["amount"]))
    return parquet_bytes(pa.table(columns, SCHEMA))
