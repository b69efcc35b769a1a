"""A worker is killed. Dask runs its parts again, and each counts once.

More requests are held than one worker's two threads send, so the one that dies is amid a part.
"""

import os
import signal
import threading
from collections import Counter

import pytest

import ddbapi
from tests.cluster.support import declare_files, lines_in, open_uploads, when_held
from tests.support.declared import declare, stored
from tests.support.queries import rows
from tests.support.s3 import put

SUMS = [(0, 50, 3675), (1, 50, 3725), (2, 50, 3775)]


def restarted_segments(proxy):
    scans = (r.body for r in proxy.reads() if "ExclusiveStartKey" not in r.body)
    return [n for n, times in Counter(body["Segment"] for body in scans).items() if times > 1]


@pytest.mark.parametrize("is_declared", [False, True])
def test_during_an_aggregate(con, proxy, numbers, kill_a_worker, is_declared):
    declare(con, numbers, "n int, p int")
    sql = f"SELECT p, count(*), sum(n) FROM {'t' if is_declared else numbers} GROUP BY p ORDER BY p"
    con.execute(f"EXPLAIN {sql}")
    proxy.page_size = 10
    proxy.intercept(when_held(3, kill_a_worker, after=4), "Scan")
    assert rows(con, sql) == SUMS
    assert restarted_segments(proxy)


def test_all_the_workers_are_replaced(con, cluster, proxy, numbers):
    def kill_all():
        for nanny in list(cluster.workers.values()):
            os.kill(nanny.pid, signal.SIGKILL)

    con.execute(f"EXPLAIN SELECT n FROM {numbers}")
    con.execute("SET timeout=120")
    proxy.intercept(when_held(1, kill_all), "Scan")
    assert rows(con, f"SELECT sum(n) FROM {numbers}") == [(11175,)]
    assert restarted_segments(proxy)


def test_a_restart_is_named(con, client, proxy, numbers):
    con.execute(f"EXPLAIN SELECT n FROM {numbers}")
    restarting = threading.Thread(target=client.restart)
    proxy.intercept(when_held(1, lambda: restarting.start() or restarting.join()), "Scan")
    with pytest.raises(ddbapi.OperationalError, match="cluster was restarted"):
        rows(con, f"SELECT sum(n) FROM {numbers}")
    restarting.join()


def test_during_an_export(con, s3, s3_proxy, bucket, numbers, kill_a_worker):
    put(s3, bucket, {"out/p=0/old": "old\n"})
    declare_files(con, "f", "id string", f"s3://{bucket}/out/", "PARTITIONED BY (p int)")
    s3_proxy.intercept(when_held(7, kill_a_worker), "UploadPart")
    cursor = con.execute(f"INSERT OVERWRITE TABLE f PARTITION (p) SELECT id, p FROM {numbers}")
    assert cursor.rowcount == 150
    assert lines_in(s3, bucket, "out/") == [f"k{n:03}" for n in range(150)]
    assert s3_proxy.sent("AbortMultipartUpload"), "what the lost worker had begun"
    assert not open_uploads(s3, bucket)


def test_during_an_import(con, dynamodb, proxy, numbers, make_table, kill_a_worker):
    declare(con, numbers, "id string, n int, p int")
    declare(con, target := make_table(), "id string, n int, p int", name="copy")
    proxy.intercept(when_held(3, kill_a_worker), "BatchWriteItem")
    assert con.execute("INSERT OVERWRITE TABLE copy SELECT * FROM t").rowcount == 150
    assert restarted_segments(proxy)
    assert stored(dynamodb, target) == stored(dynamodb, numbers)


def test_a_part_that_no_longer_fits_the_types_is_an_error(
    con, proxy, s3_proxy, bucket, numbers, kill_a_worker
):
    def with_fractions(request, forward):
        reply = forward().json
        return reply | {"Items": [item | {"n": {"N": "0.5"}} for item in reply["Items"]]}

    def change_and_kill():
        proxy.intercept(with_fractions, "Scan")
        kill_a_worker()

    s3_proxy.intercept(when_held(3, change_and_kill), "UploadPart")
    with pytest.raises(ddbapi.OperationalError, match="was read again"):
        con.execute(f"INSERT OVERWRITE DIRECTORY 's3://{bucket}/d/' SELECT n FROM {numbers}")
