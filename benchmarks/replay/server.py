"""The HTTP side. It shares the cores with the client, so a known request is one look-up."""

import re
import socket
import threading
import time
import zlib
from collections import Counter
from contextlib import suppress

from msgspec import json

from benchmarks.replay.errors import Refusal
from benchmarks.replay.operations import answer
from benchmarks.replay.table import Table

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_TARGET = re.compile(rb"\r\nx-amz-target: *DynamoDB_20120810\.(\w+)", re.IGNORECASE)
_RESPONSE = (
    b"HTTP/1.1 %b\r\n"
    b"Content-Type: application/x-amz-json-1.0\r\n"
    b"Content-Length: %d\r\n"
    b"Connection: keep-alive\r\n"
    b"x-amzn-RequestId: REPLAY\r\n"
    b"x-amz-crc32: %d\r\n"
    b"\r\n%b"
)


class Server:
    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._tables: dict[str, Table] = {}
        self._ready: dict[tuple[str, bytes], bytes] = {}
        self._requests: Counter[str] = Counter()
        self._latency = 0.0
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def port(self) -> int:
        return self._listener.getsockname()[1]

    def load(self, name: str, key_names: tuple[str, ...], encoded: list[bytes]) -> None:
        """Serve this table in place of the last."""
        self._tables = {name: Table(name, key_names, encoded)}
        self._ready.clear()

    def reset(self, latency: float) -> None:
        """Free the ready pages, and from now on hold each reply back by `latency` seconds."""
        self._ready.clear()
        self._latency = latency

    def take_requests(self) -> Counter[str]:
        """The requests since the last call, by operation."""
        with self._lock:
            requests, self._requests = self._requests, Counter()
        return requests

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._converse, args=(connection,), daemon=True).start()

    def _converse(self, connection: socket.socket) -> None:
        with connection, suppress(ConnectionError):
            while True:
                response = self._respond(*_receive(connection))
                if self._latency:
                    time.sleep(self._latency)
                connection.sendall(response)

    def _respond(self, operation: str, body: bytes) -> bytes:
        # The lock also keeps parallel segments from each building the same projection.
        with self._lock:
            self._requests[operation] += 1
            if (operation, body) not in self._ready:
                self._ready[operation, body] = self._build(operation, body)
            return self._ready[operation, body]

    def _build(self, operation: str, body: bytes) -> bytes:
        try:
            status, reply = b"200 OK", answer(self._tables, operation, json.decode(body))
        except (Refusal, ValueError) as error:
            code = error.code if isinstance(error, Refusal) else "ValidationException"
            status = b"400 Bad Request"
            reply = {"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": str(error)}
        payload = json.encode(reply)
        return _RESPONSE % (status, len(payload), zlib.crc32(payload), payload)


def _receive(connection: socket.socket) -> tuple[str, bytes]:
    """One request's operation and body. No AWS client pipelines, so nothing follows the body."""
    data = b""
    while b"\r\n\r\n" not in data:
        data += _some_bytes(connection)
    head, _, body = data.partition(b"\r\n\r\n")
    length, target = _LENGTH.search(head), _TARGET.search(head)
    while length and len(body) < int(length[1]):
        body += _some_bytes(connection)
    return target[1].decode() if target else "this service", body


def _some_bytes(connection: socket.socket) -> bytes:
    if data := connection.recv(65536):
        return data
    raise ConnectionResetError
