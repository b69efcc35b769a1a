"""On a Dask cluster: the bytes that reach the client, two workers beside one, and a core's rate.

usage: python -m benchmarks.cluster [bytes] [scaling] [limit] [rates]
"""

import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from statistics import median
from typing import Any

import distributed
import pyarrow as pa
import pyarrow.parquet as pq

import ddbapi
from benchmarks import environment
from benchmarks.datasets import NARROW, WIDE, Dataset
from benchmarks.loopback_cluster import local_cluster
from benchmarks.replay import bucket
from benchmarks.replay.process import Replay
from benchmarks.replay.repeating import MARK, RepeatingServer
from benchmarks.wire import Item, item_size, to_wire

_THREADS = 4
_PAGE_ITEMS = {NARROW: 12_500, WIDE: 2_500}
_LEAST_SPEED_UP = 1.7
# Threads a worker, pages, and a page's seconds: so many that two cores are not the bottleneck.
_SCALED_SCANS = ((_THREADS, 160, 0.25), (3, 217, 0.1), (32, 640, 1.0))
_DECLARE = (
    "CREATE EXTERNAL TABLE declared (customer string, amount decimal(9,2)) "
    "STORED BY 'org.apache.hadoop.hive.dynamodb.DynamoDBStorageHandler' "
    "TBLPROPERTIES ('dynamodb.table.name'='{}')"
)


class _Relay:
    """Stands between the client and the scheduler, through which all results come."""

    def __init__(self, scheduler: str) -> None:
        self.received = 0
        self._port = int(scheduler.rpartition(":")[2])
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                scheduler = socket.create_connection(("127.0.0.1", self._port))
                for ends in (client, scheduler, False), (scheduler, client, True):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket, is_counted: bool) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(1 << 20):
                with self._lock:
                    self.received += len(data) * is_counted
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@contextmanager
def _connected(
    workers: int, threads: int = _THREADS
) -> Iterator[tuple[ddbapi.Connection, Any, _Relay]]:
    with local_cluster(workers, threads) as cluster:
        relay = _Relay(cluster.scheduler_address)
        unlimited = {"throughput_read": 10**9, "catalog": ":memory:"}
        with (
            distributed.Client(relay.address, direct_to_workers=False) as client,
            closing(ddbapi.connect(cluster=client, **unlimited)) as con,
        ):
            yield con, client, relay


def _serve(server: Replay, dataset: Dataset, copies: int) -> list[Item]:
    """The table is one page, repeated."""
    page = [i | {"id": MARK + i["id"][-6:]} for i in dataset.generate(_PAGE_ITEMS[dataset])]
    server.load(dataset.name, dataset.key_names, page)
    server.call("repeat", copies)
    return page


def _aggregate(
    con: ddbapi.Connection, table: str, page: list[Item], copies: int, letters: int = 7
) -> int:
    """By so many letters of the customer. Gives the number of groups."""
    sql = f"SELECT left(customer, {letters}), sum(amount) FROM {table} GROUP BY 1"
    found = con.execute(sql).fetchall()
    expected = Counter()
    for item in page:
        expected[item["customer"][:letters]] += item["amount"] * copies
    if sorted(found) != sorted(expected.items()):
        sys.exit(f"Wrong answer in {sql}")
    return len(found)


def _bytes(server: Replay) -> bool:
    sizes, received = (48, 192), {}
    with _connected(2) as (con, _, relay):
        for copies in sizes:
            page = _serve(server, NARROW, copies)
            for letters in (4, 4, 6, 7):  # the first warms up
                before = relay.received
                groups = _aggregate(con, NARROW.name, page, copies, letters)
                received.setdefault(groups, {})[copies] = relay.received - before
    rows = " | ".join(f"{copies * len(page):,} rows" for copies in sizes)
    print(f"| Bytes to the client | {rows} |\n|---|--:|--:|")
    for groups, by_size in received.items():
        print(f"| {groups:,} groups | {' | '.join(f'{size:,}' for size in by_size.values())} |")
    few, many = received[min(received)], received[max(received)]
    # Four times the rows take longer, and so bring more reports of progress.
    is_flat = all(by_size[sizes[1]] < 1.5 * by_size[sizes[0]] for by_size in received.values())
    return is_flat and many[sizes[0]] > few[sizes[1]]


def _scaling(server: Replay) -> bool:
    """On wide items, of which a page has few, so that the cores mostly wait."""
    print("| Threads a worker | Pages | A page | One worker | Two | Ratio | In the worst run |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for threads, copies, latency in _SCALED_SCANS:
        one, two = (_times(server, workers, threads, copies, latency) for workers in (1, 2))
        ratios.append(median(one) / median(two))
        print(
            f"| {threads} | {copies} | {latency * 1000:.0f} ms | {median(one):.2f} s "
            f"| {median(two):.2f} s | {ratios[-1]:.2f} | {min(one) / max(two):.2f} |",
            flush=True,
        )
    return min(ratios) >= _LEAST_SPEED_UP


def _times(server: Replay, workers: int, threads: int, copies: int, latency: float) -> list[float]:
    page, times = _serve(server, WIDE, copies), []
    with _connected(workers, threads) as (con, _, _):
        _aggregate(con, WIDE.name, page, copies)
        server.reset(latency=latency)
        for _ in range(3):
            started = time.perf_counter()
            _aggregate(con, WIDE.name, page, copies, letters=4)
            times.append(time.perf_counter() - started)
    server.reset(latency=0)
    return times


def _limit(server: Replay) -> bool:
    rate, copies = 1000, 128
    page = _serve(server, NARROW, copies)
    with _connected(2) as (con, _, _):
        _aggregate(con, NARROW.name, page, copies)
        con.execute(f"SET dynamodb.throughput.read={rate}")
        stats = con.execute(f"SELECT sum(amount) FROM {NARROW.name}").stats
    measured = stats.read_units / stats.seconds
    print("| Read units a second, on two workers | Measured |\n|---|--:|")
    print(f"| {rate} | {measured:.0f} |")
    return abs(measured / rate - 1) <= 0.1


def _rates(server: Replay) -> bool:
    print("| MB of table for a worker's CPU second | Aggregate | Declared | Export to Parquet |")
    print("|---|--:|--:|--:|")
    with _connected(1) as (con, client, _):
        for dataset in _PAGE_ITEMS:
            print(f"| {' | '.join(_rates_on(dataset, server, con, client))} |")
    return True


def _rates_on(dataset: Dataset, server: Replay, con: ddbapi.Connection, client: Any) -> list[str]:
    copies = 200
    page = _serve(server, dataset, copies)
    page_bytes = sum(item_size(to_wire(item)) for item in page)
    con.execute("DROP TABLE IF EXISTS declared")
    con.execute(_DECLARE.format(dataset.name))

    def export() -> None:
        where = f"'s3://{bucket.NAME}/out' STORED AS PARQUET"
        con.execute(f"INSERT OVERWRITE DIRECTORY {where} SELECT * FROM {dataset.name}")
        files = map(pa.BufferReader, server.take_written().files.values())
        if sum(pq.read_metadata(file).num_rows for file in files) != copies * len(page):
            sys.exit("Wrong rows in the export")

    def rate(job: Callable[[], object]) -> str:
        before = sum(client.run(time.process_time).values())
        job()
        used = sum(client.run(time.process_time).values()) - before
        return f"{copies * page_bytes / used / 1e6:.0f}"

    _aggregate(con, dataset.name, page, copies)
    return [
        f"Items of {page_bytes / len(page):.0f} bytes",
        rate(lambda: _aggregate(con, dataset.name, page, copies)),
        rate(lambda: _aggregate(con, "declared", page, copies)),
        rate(export),
    ]


def main() -> None:
    parts = {"bytes": _bytes, "scaling": _scaling, "limit": _limit, "rates": _rates}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"There is no benchmark {unknown.pop()}.\n{__doc__}")
    missed = []
    for name in sys.argv[1:] or parts:
        with Replay(RepeatingServer) as server:
            environment.isolate(server.endpoint)
            missed += [name] * (not parts[name](server))
        print(flush=True)
    sys.exit(f"Beyond the aim: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
