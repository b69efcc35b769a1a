"""Puts rows into a table by parallel BatchWriteItem requests.

Requests leave in the order of the rows, and two that share a key are never under way together,
so of several rows with one key the last one stays.
"""

from __future__ import annotations

import functools
import itertools
import math
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import msgspec
import pyarrow as pa

from ddbapi.aws import failures
from ddbapi.aws.requests import Action
from ddbapi.dynamodb.encoder import ItemEncoder, Put
from ddbapi.dynamodb.gateway import Gateway, checked_body
from ddbapi.dynamodb.items import decode_item, key_of
from ddbapi.dynamodb.throughput import Limit, Settle
from ddbapi.errors import Error, OperationalError
from ddbapi.model.definitions import MappedTable
from ddbapi.model.tables import Table

_WORKERS = 16
_CPU_SECONDS_A_REQUEST = 0.001
_REQUEST_ITEMS = 25
_REQUEST_BYTES = 4 << 20  # one more item, even all escapes, keeps a request well under 16 MB
_UNIT_BYTES = 1024
_Refused = Callable[[Put, str], Error]
# Told of puts that were written, or with false, that may have been.
_Note = Callable[[Sequence[Put], bool], None]


class _Capacity(msgspec.Struct, rename="pascal"):
    capacity_units: float = 0.0


class _Reply(msgspec.Struct, rename="pascal"):
    unprocessed_items: dict[str, list[msgspec.Raw]] = {}
    consumed_capacity: list[_Capacity] | None = None


_decode_reply = msgspec.json.Decoder(_Reply).decode
_decode_request = msgspec.json.Decoder(dict[str, dict[str, msgspec.Raw]]).decode


@dataclass
class _Request:
    puts: dict[bytes, Put] = field(default_factory=dict)  # DynamoDB refuses a key that repeats
    rows: int = 0  # with those that a later row replaced


def put_rows(
    gateway: Gateway,
    table: Table,
    declared: MappedTable,
    batches: Iterable[pa.RecordBatch],
    limit: Limit,
) -> int:
    """The number of rows written, counting those that a later row replaced."""
    encoder = ItemEncoder(table, declared)
    puts = itertools.chain.from_iterable(map(encoder.encode, batches))
    sender = _Sender(gateway, table, limit, lambda p, why: encoder.refused(p.row, why, p.json))
    try:
        sender.send_all(_requests(puts))
    except Error as error:
        rows = "1 row" if sender.written == 1 else f"{sender.written:,} rows"
        error.args = (f"{error} {rows} had been written to {table.name}.",)
        raise
    return sender.written


def put_all(
    gateway: Gateway,
    table: Table,
    puts: Iterable[Put],
    limit: Limit,
    refused: _Refused,
    note: _Note,
) -> None:
    _Sender(gateway, table, limit, refused, note).send_all(_requests(puts))


def _requests(puts: Iterable[Put]) -> Iterator[_Request]:
    request, size = _Request(), 0
    for put in puts:
        request.puts[put.key] = put
        request.rows += 1
        size += len(put.json)
        if len(request.puts) == _REQUEST_ITEMS or size > _REQUEST_BYTES:
            yield request
            request, size = _Request(), 0
    if request.rows:
        yield request


class _Sender:
    def __init__(
        self,
        gateway: Gateway,
        table: Table,
        limit: Limit,
        refused: _Refused,
        note: _Note | None = None,
    ) -> None:
        self.written = 0
        self._requests = gateway.requests
        self._client = gateway.account.client("dynamodb")
        self._table = table
        self._refused = refused
        self._note = note
        self._limit = limit
        self._action = Action("dynamodb", "BatchWriteItem", f"table {table.name}")
        self._envelope = b'{"ReturnConsumedCapacity":"TOTAL","RequestItems":{%b:[' % (
            msgspec.json.encode(table.name)
        )
        self._lock = threading.Lock()
        self._abandoned = False
        self._quickest = math.inf  # seconds for a request

    def send_all(self, requests: Iterable[_Request]) -> None:
        under_way: dict[Future[None], _Request] = {}
        busy_keys: set[bytes] = set()
        finished: queue.SimpleQueue[Future[None]] = queue.SimpleQueue()

        def collect_one() -> None:
            future = finished.get()
            future.result()
            busy_keys.difference_update(under_way.pop(future).puts)

        with ThreadPoolExecutor(_WORKERS, "ddbapi-write") as pool:
            try:
                for request in requests:
                    while (
                        len(under_way) >= self._window()
                        or not finished.empty()
                        or not busy_keys.isdisjoint(request.puts)
                    ):
                        collect_one()
                    self._requests.check()
                    # Waiting for capacity here leaves no queue of workers to drain after a failure.
                    settle = self._limit(_units(request.puts.values()))
                    future = pool.submit(self._send, request, settle)
                    under_way[future] = request
                    busy_keys.update(request.puts)
                    future.add_done_callback(finished.put)
                while under_way:
                    collect_one()
            finally:
                self._abandoned = True

    def _window(self) -> int:
        """Enough requests to cover the wait for one. More would only compete for the GIL."""
        return int(min(2 + self._quickest / _CPU_SECONDS_A_REQUEST, _WORKERS))

    def _send(self, request: _Request, settle: Settle) -> None:
        puts = list(request.puts.values())
        try:
            self._put(puts, settle)
        except failures.TableMismatch as error:
            if not _is_invalid(error):
                raise
            self._put_singly(puts)
        self._count(request.rows - len(puts))

    def _put_singly(self, puts: Sequence[Put]) -> None:
        """DynamoDB refuses a whole request without saying which item is at fault."""
        for put in puts:
            try:
                self._put([put], self._limit(_units([put])))
            except failures.TableMismatch as error:
                if not _is_invalid(error):
                    raise
                reason = f"DynamoDB refused it. {error.__cause__}".rstrip(".")
                raise self._refused(put, reason) from error

    def _put(self, puts: Sequence[Put], settle: Settle) -> None:
        items: Sequence[bytes | msgspec.Raw] = [put.json for put in puts]
        units_each = _units(puts) / len(puts)
        for tries in itertools.count(1):
            used = 0.0
            try:
                left, reported = self._call(items, functools.partial(self._note_lost, puts))
                done = len(items) - len(left)
                self._count(done)
                self._requests.count(write_units=reported)
                used = reported or units_each * done  # some servers that imitate it report nothing
            finally:
                settle(used)
            if self._note:
                keys = set(map(self._key_of, left))
                self._note([put for put in puts if put.key not in keys], True)
                puts = [put for put in puts if put.key in keys]
            if not left:
                return
            items = left
            self._requests.count(retries=1)
            self._requests.pause(tries)
            settle = self._limit(units_each * len(items))

    def _key_of(self, request: msgspec.Raw) -> bytes:
        item = _decode_request(request)["PutRequest"]["Item"]
        return key_of(decode_item(bytes(item)), self._table)

    def _note_lost(self, puts: Sequence[Put]) -> None:
        if self._note:
            self._note(puts, False)

    def _call(
        self, items: Sequence[bytes | msgspec.Raw], note_lost: Callable[[], None]
    ) -> tuple[list[msgspec.Raw], float]:
        """The items that are left, always fewer than were sent, and the units reported."""
        body = b"%b%b]}}" % (self._envelope, b",".join(items))

        def attempt() -> tuple[list[msgspec.Raw], float]:
            if self._abandoned:
                raise OperationalError("Another request of the statement failed.")
            started = time.perf_counter()
            try:
                response = self._client.batch_write_item(
                    RequestItems={self._table.name: []}, Body=body
                )
                self._quickest = min(self._quickest, time.perf_counter() - started)
                reply = _decode_reply(checked_body(response))
            except failures.AWS_FAILURES as error:
                if failures.is_transient(error) and not failures.is_throttle(error):
                    note_lost()  # whatever a later attempt is told, this one may have been applied
                raise
            left = [*itertools.chain(*reply.unprocessed_items.values())]
            if len(left) >= len(items):
                raise failures.Unprocessed("DynamoDB left every item of the batch unprocessed.")
            return left, sum(part.capacity_units for part in reply.consumed_capacity or ())

        try:
            return self._requests.send(self._action, attempt)
        except msgspec.DecodeError as error:
            note_lost()
            raise OperationalError(
                "The reply to BatchWriteItem is not DynamoDB's. Check endpoint_url."
            ) from error

    def _count(self, rows: int) -> None:
        with self._lock:
            self.written += rows


def _units(puts: Iterable[Put]) -> int:
    return sum(-(-put.size // _UNIT_BYTES) for put in puts)


def _is_invalid(error: Error) -> bool:
    cause = error.__cause__
    return isinstance(cause, Exception) and failures.error_code(cause) == "ValidationException"
