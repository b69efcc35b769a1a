"""Interceptors for the faults that no emulator has.

proxy.intercept(faults.error("ThrottlingException"), "Scan", times=2)
proxy.intercept(faults.wrong_crc, "GetItem")
"""

import zlib

from tests.support.proxy import Reply


def error(code, status=400, message="An injected fault"):
    """Answer with a DynamoDB error, without asking the server."""

    def handle(request, forward):
        body = {"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": message}
        return Reply(body, status)

    return handle


def drop(request, forward):
    """Close the connection without a reply."""


def cut_short(request, forward):
    """Close the connection halfway through the body."""
    reply = forward()
    reply.hang_up_after = len(reply.encode()) // 2
    return reply


def wrong_crc(request, forward):
    """Send a good body under a checksum that does not match it."""
    reply = forward()
    reply.crc32 = zlib.crc32(reply.encode()) ^ 1
    return reply


def unprocessed(serve=1):
    """Serve only each table's first `serve` keys of a BatchGetItem, and hand back the rest."""

    def handle(request, forward):
        if request.operation != "BatchGetItem":
            return forward()

        def keys(part):
            tables = request.body["RequestItems"].items()
            return {name: {**t, "Keys": t["Keys"][part]} for name, t in tables if t["Keys"][part]}

        served = keys(slice(serve))
        reply = forward({**request.body, "RequestItems": served}).json if served else {}
        return {"Responses": {}, **reply, "UnprocessedKeys": keys(slice(serve, None))}

    return handle
