import itertools
import threading
import time

from tests.support.s3 import contents


def wait_until(is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def when_held(count, action, after=0):
    """An interceptor that lets some requests pass, holds the next `count`, and then acts."""
    numbers, all_held = itertools.count(), threading.Barrier(count, action, timeout=60)

    def handle(request, forward):
        if after <= next(numbers) < after + count:
            all_held.wait()
        return forward()

    return handle


def lines_in(s3, bucket, prefix):
    return sorted(b"".join(contents(s3, bucket, prefix).values()).decode().splitlines())


def open_uploads(s3, bucket):
    return s3.list_multipart_uploads(Bucket=bucket).get("Uploads", [])


def signers(requests):
    """The access keys that signed these requests."""
    return {r.headers["Authorization"].split("Credential=")[1].split("/")[0] for r in requests}


def declare_files(con, name, columns, location, clauses=""):
    con.execute(
        f"CREATE EXTERNAL TABLE {name} ({columns}) {clauses} "
        f"ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '{location}'"
    )
