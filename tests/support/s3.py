"""A proxy in front of S3 that records requests and spoils them, and short ways to fill buckets."""

from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

import urllib3

from tests.support.proxy import Relay, RequestHandler


@dataclass
class S3Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    hang_up_after: int | None = None  # bytes of the body


@dataclass
class S3Request:
    method: str
    bucket: str
    key: str
    query: dict
    headers: dict = field(repr=False)  # looked up in any case
    body: bytes = field(repr=False)
    number: int = 0  # from 1, since the proxy was last cleared

    @property
    def operation(self):
        if not self.key:
            names = {"list-type": "ListObjectsV2", "delete": "DeleteObjects"}
            names["uploads"] = "ListMultipartUploads"
            return next((name for word, name in names.items() if word in self.query), self.method)
        if "uploads" in self.query:
            return "CreateMultipartUpload"
        if "uploadId" in self.query:
            names = {"POST": "CompleteMultipartUpload", "DELETE": "AbortMultipartUpload"}
            return names.get(self.method, "UploadPart")
        return f"{self.method.title()}Object"


def error(code="InternalError", status=500):
    """Answer with an error, without asking the server."""

    def handle(request, forward):
        body = f"<Error><Code>{code}</Code><Message>An injected fault</Message></Error>"
        return S3Reply(status, body.encode())

    return handle


def lose_reply(request, forward):
    """Let the server do it, and close the connection without a reply."""
    forward()


def cut_short(request, forward):
    """Close the connection halfway through the body."""
    reply = forward()
    reply.hang_up_after = len(reply.body) // 2
    return reply


class S3Proxy(Relay):
    """Listens at `url` inside a `with` block. Set `page_size` to cap listings."""

    def __init__(self, server_url):
        super().__init__(server_url, _Handler)

    def sent(self, *operations):
        return [r for r in self.requests if not operations or r.operation in operations]

    def fetched(self):
        """The keys whose contents were asked for."""
        return {request.key for request in self.sent("GetObject")}

    def intercept(self, handle, *operations, times=float("inf")):
        """Let `handle(request, forward)` answer these operations (or all), at most `times` times.

        It returns an `S3Reply`, or None to drop the connection. The latest that matches is used.
        """
        self._rules.append({"handle": handle, "operations": operations, "times": times})

    def fail(self, n, *, forwarded=False, lasting=False):
        """Fail the n-th request from now, and if `lasting` all after it, as a killed client would.

        With `forwarded`, the server carries out the n-th before its reply is lost.
        """
        first = len(self.requests) + n

        def handle(request, forward):
            if request.number == first and forwarded:
                return lose_reply(request, forward)
            if request.number == first or (lasting and request.number > first):
                return error()(request, forward)
            return forward()

        self.intercept(handle)

    def restore(self):
        """Remove every interceptor."""
        self._rules = []

    def _answer(self, method, path, headers, body):
        parts = urlsplit(path)
        bucket, _, key = unquote(parts.path[1:]).partition("/")
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        request = S3Request(method, bucket, key, query, headers, body)
        if self.page_size and request.operation == "ListObjectsV2":
            path += f"&max-keys={self.page_size}"

        def forward():
            headers.discard("Expect")
            reply = self._upstream.urlopen(method, path, body, headers, decode_content=False)
            return S3Reply(reply.status, reply.data, dict(reply.headers))

        with self._lock:
            self.requests.append(request)
            request.number = len(self.requests)
            handle = self._claim(request)
        return handle(request, forward) if handle else forward()

    def _claim(self, request):
        for rule in reversed(self._rules):
            if rule["times"] > 0 and request.operation in (
                rule["operations"] or [request.operation]
            ):
                rule["times"] -= 1
                return rule["handle"]
        return None


class _Handler(RequestHandler):
    def _relay(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        reply = self._reply_to(body) if len(body) == length else None
        if reply is None:
            self.close_connection = True
            return
        headers = urllib3.HTTPHeaderDict(reply.headers)
        headers.discard("Transfer-Encoding")
        if self.command != "HEAD" or "Content-Length" not in headers:
            headers["Content-Length"] = str(len(reply.body))
        self.send_response_only(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body[: reply.hang_up_after])
        self.close_connection = reply.hang_up_after is not None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _relay

    def _reply_to(self, body):
        headers = urllib3.HTTPHeaderDict(self.headers.items())
        try:
            return self.server.answer(self.command, self.path, headers, body)
        except Exception as failure:
            # The client would retry and hide a broken interceptor, so fail the test at its end.
            if not self.server.stopping:
                self.server.failures.append(failure)
            return error("BrokenTestProxy", 400)(None, None)


def put(s3, bucket, files):
    """Store text or bytes by key."""
    for key, data in files.items():
        s3.put_object(Bucket=bucket, Key=key, Body=data.encode() if isinstance(data, str) else data)


def keys(s3, bucket, prefix=""):
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    return [entry["Key"] for page in pages for entry in page.get("Contents", ())]


def contents(s3, bucket, prefix=""):
    """The bytes of every object, by key."""
    return {k: s3.get_object(Bucket=bucket, Key=k)["Body"].read() for k in keys(s3, bucket, prefix)}
