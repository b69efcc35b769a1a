"""Sends one statement's requests: the retry loop, the checksum and the count of what it cost."""

from __future__ import annotations

import itertools
import logging
import random
import threading
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec
from botocore.exceptions import BotoCoreError, ClientError

from ddbapi.dynamodb import failures
from ddbapi.dynamodb.account import Account
from ddbapi.errors import OperationalError
from ddbapi.model.stats import Stats

_log = logging.getLogger("ddbapi")
_FIRST_WAIT = 0.025
_LONGEST_WAIT = 5.0
_METHODS = {
    "BatchGetItem": "batch_get_item",
    "DescribeTable": "describe_table",
    "GetItem": "get_item",
    "ListTables": "list_tables",
    "Query": "query",
    "Scan": "scan",
}
WireKey = dict[str, dict[str, Any]]
_NO_ITEMS = msgspec.Raw(b"[]")


class _Capacity(msgspec.Struct, rename="pascal"):
    capacity_units: float = 0.0


class Reply(msgspec.Struct, rename="pascal"):
    """The envelope of any reply. Items stay as the bytes that came."""

    items: msgspec.Raw = _NO_ITEMS
    item: msgspec.Raw = msgspec.Raw()
    responses: dict[str, list[msgspec.Raw]] = {}
    unprocessed_keys: dict[str, dict[str, Any]] = {}
    count: int | None = None
    scanned_count: int = 0
    last_evaluated_key: WireKey | None = None
    consumed_capacity: _Capacity | list[_Capacity] | None = None
    table: dict[str, Any] | None = None
    table_names: list[str] | None = None
    last_evaluated_table_name: str | None = None

    def found(self) -> list[msgspec.Raw]:
        """The items of a GetItem or a BatchGetItem."""
        return [self.item] if self.item else [*itertools.chain(*self.responses.values())]


_decode_reply = msgspec.json.Decoder(Reply).decode
_REQUIRED = {"Scan": "count", "Query": "count", "DescribeTable": "table"}


class Gateway:
    def __init__(self, account: Account, stats: Stats, stopped: threading.Event) -> None:
        self.account = account
        self._stats = stats
        self._stopped = stopped
        self._lock = threading.Lock()
        self._successes = 0

    def call(
        self, action: str, table: str, params: Mapping[str, Any], *, metadata: bool = False
    ) -> Reply:
        failed = 0
        for attempt in itertools.count(1):
            if self._stopped.is_set():
                raise OperationalError("The statement was cancelled.")
            successes = self._successes
            try:
                return self._send(action, params, metadata)
            except (BotoCoreError, ClientError, failures.CorruptReply, failures.Unprocessed) as e:
                failed += 1
                if not failures.is_transient(e) or failed >= self.account.attempts:
                    translated = failures.translate(e, action, table, attempt)
                    if isinstance(translated, failures.BadCredentials):
                        self.account.discard()
                    raise translated from e
                _log.debug("Retrying %s on %s after %s", action, table, type(e).__name__)
                with self._lock:
                    self._stats.retries += 1
                longest = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(attempt - 1, 16))
                self._stopped.wait(random.uniform(longest / 2, longest))
                if failures.is_throttle(e) and self._successes > successes:
                    failed -= 1  # it lost the capacity to this statement's other requests
            except msgspec.DecodeError as e:
                raise OperationalError(
                    f"The reply to {action} is not DynamoDB's. Check endpoint_url."
                ) from e
        raise AssertionError("unreachable")

    def _send(self, action: str, params: Mapping[str, Any], metadata: bool) -> Reply:
        stats = self._stats
        with self._lock:
            stats.metadata_requests += metadata
            stats.requests += not metadata
        response = getattr(self.account.client, _METHODS[action])(**params)
        body = response.get("Body", b"")
        # boto3 hands over a corrupt body as a success once its own attempts run out.
        checksum = response["ResponseMetadata"]["HTTPHeaders"].get("x-amz-crc32")
        if checksum is not None and checksum != str(zlib.crc32(body)):
            raise failures.CorruptReply("The reply's CRC32 checksum does not match its body.")
        reply = _decode_reply(body)
        if action in _REQUIRED and getattr(reply, _REQUIRED[action]) is None:
            raise msgspec.DecodeError(f"The reply lacks its {_REQUIRED[action]}.")
        if reply.unprocessed_keys and _key_count(reply.unprocessed_keys) >= _key_count(
            params["RequestItems"]
        ):
            raise failures.Unprocessed("DynamoDB left every key of the batch unprocessed.")
        capacity = reply.consumed_capacity or []
        with self._lock:
            self._successes += 1
            for part in capacity if isinstance(capacity, list) else [capacity]:
                stats.read_units += part.capacity_units
            if not metadata:
                stats.items_read += reply.scanned_count or reply.count or len(reply.found())
        return reply

    def pause(self) -> None:
        """Wait a little before asking again for what a batch left unprocessed."""
        self._stopped.wait(random.uniform(0, _FIRST_WAIT))


def _key_count(batch: Mapping[str, Mapping[str, Any]]) -> int:
    return sum(len(request["Keys"]) for request in batch.values())
