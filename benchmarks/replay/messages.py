"""Reads HTTP requests off a connection."""

import re
import socket
from io import BufferedIOBase

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_CHUNKED = re.compile(rb"\r\ntransfer-encoding: *chunked", re.IGNORECASE)
_EXPECT = re.compile(rb"\r\nexpect: *100-continue", re.IGNORECASE)


def receive(connection: socket.socket, stream: BufferedIOBase) -> tuple[bytes, bytes]:
    """One request's head and body."""
    head = _lines(stream)
    if _EXPECT.search(head):
        connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")  # Or boto3 waits for a second.
    if _CHUNKED.search(head):
        return head, join_chunks(stream)
    length = _LENGTH.search(head)
    return head, _exactly(stream, int(length[1])) if length else b""


def join_chunks(stream: BufferedIOBase) -> bytes:
    """A body in HTTP's chunks or in aws-chunked ones, less their signatures and trailers."""
    chunks = []
    while size := int(_line(stream).partition(b";")[0], 16):
        chunks.append(_exactly(stream, size))
        _line(stream)
    _lines(stream)
    return b"".join(chunks)


def _lines(stream: BufferedIOBase) -> bytes:
    """Everything up to an empty line."""
    return b"".join(iter(lambda: _line(stream), b"\r\n"))


def _line(stream: BufferedIOBase) -> bytes:
    if line := stream.readline():
        return line
    raise ConnectionResetError


def _exactly(stream: BufferedIOBase, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ConnectionResetError
    return data
