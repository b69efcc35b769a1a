"""An S3 request in path style, tracked so that no parameter or condition can be ignored."""

from io import BytesIO
from urllib.parse import parse_qsl, unquote

from benchmarks.replay.errors import S3Refusal
from benchmarks.replay.messages import join_chunks

# The headers that change what a request means, by how they start.
_MEANINGFUL = ("if-", "range", "x-amz-copy-", "x-amz-server-side-", "x-amz-write-offset")


class S3Request:
    def __init__(self, head: bytes, body: bytes) -> None:
        first, *lines = head.decode("latin-1").rstrip().split("\r\n")
        self.method, target, _ = first.split(" ")
        path, _, query = target.partition("?")
        self.bucket, _, self.key = unquote(path[1:]).partition("/")
        pairs = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in pairs}
        is_framed = "aws-chunked" in headers.get("content-encoding", "")
        self.body = join_chunks(BytesIO(body)) if is_framed else body
        self.fields = dict(parse_qsl(query, keep_blank_values=True))
        self.fields.pop("x-id", None)  # Some SDKs name the operation, for logs.
        self.fields |= {name: headers[name] for name in headers if name.startswith(_MEANINGFUL)}

    def take(self, field: str, default: str = "") -> str:
        return self.fields.pop(field, default)

    def finish(self) -> None:
        """Refuse whatever the operation did not take. It calls this before it changes anything."""
        if self.fields:
            raise S3Refusal.unimplemented(", ".join(self.fields))
