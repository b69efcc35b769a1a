"""Sends one statement's requests to DynamoDB, checks the replies and counts what they cost."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from ddbapi.aws import failures
from ddbapi.aws.requests import Action, Requests
from ddbapi.dynamodb.throughput import Limit
from ddbapi.errors import OperationalError

_METHODS = {
    "BatchGetItem": "batch_get_item",
    "DescribeTable": "describe_table",
    "GetItem": "get_item",
    "ListTables": "list_tables",
    "Query": "query",
    "Scan": "scan",
}
_FULL_PAGE_UNITS = 128.0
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

    @property
    def capacity_units(self) -> float:
        used = self.consumed_capacity or []
        return sum(part.capacity_units for part in (used if isinstance(used, list) else [used]))

    def found(self) -> list[msgspec.Raw]:
        """The items of a GetItem or a BatchGetItem."""
        return [self.item] if self.item else [*itertools.chain(*self.responses.values())]


_decode_reply = msgspec.json.Decoder(Reply).decode
_REQUIRED = {"Scan": "count", "Query": "count", "DescribeTable": "table"}


class Gateway:
    def __init__(self, requests: Requests) -> None:
        self.requests = requests
        self.account = requests.account
        self.limits: dict[tuple[str, str | None], Limit] = {}  # by table and index
        self._page_units = _FULL_PAGE_UNITS
        self._client = self.account.client("dynamodb")

    def call(
        self, action: str, table: str, params: Mapping[str, Any], *, metadata: bool = False
    ) -> Reply:
        doing = Action("dynamodb", action, table and f"table {table}", metadata)
        limit = None if metadata else self.limits.get((table, params.get("IndexName")))
        is_paged = action in ("Scan", "Query")
        keys = _key_count(params.get("RequestItems", {})) or 1
        settle = limit(self._page_units if is_paged else keys) if limit else None
        used = 0.0
        try:
            reply = self.requests.send(doing, lambda: self._attempt(action, params))
            used = reply.capacity_units
        except msgspec.DecodeError as error:
            raise OperationalError(
                f"The reply to {action} is not DynamoDB's. Check endpoint_url."
            ) from error
        finally:
            if settle:
                settle(used)
        if is_paged and not metadata:
            self._page_units = used
        items = 0 if metadata else reply.scanned_count or reply.count or len(reply.found())
        self.requests.count(read_units=used, items_read=items)
        return reply

    def _attempt(self, action: str, params: Mapping[str, Any]) -> Reply:
        reply = _decode_reply(checked_body(getattr(self._client, _METHODS[action])(**params)))
        if action in _REQUIRED and getattr(reply, _REQUIRED[action]) is None:
            raise msgspec.DecodeError(f"The reply lacks its {_REQUIRED[action]}.")
        left = _key_count(reply.unprocessed_keys)
        if left and left >= _key_count(params["RequestItems"]):
            raise failures.Unprocessed("DynamoDB left every key of the batch unprocessed.")
        return reply


def checked_body(response: Mapping[str, Any]) -> bytes:
    """boto3 hands over a corrupt body as a success once its own attempts run out."""
    body: bytes = response.get("Body", b"")
    checksum = response["ResponseMetadata"]["HTTPHeaders"].get("x-amz-crc32")
    if checksum is not None and checksum != str(zlib.crc32(body)):
        raise failures.CorruptReply("The reply's CRC32 checksum does not match its body.")
    return body


def _key_count(batch: Mapping[str, Mapping[str, Any]]) -> int:
    return sum(len(request["Keys"]) for request in batch.values())
