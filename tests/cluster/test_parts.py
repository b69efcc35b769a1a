"""A statement keeps every thread of the cluster busy."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import distributed
import pytest

from tests.cluster.support import declare_files, lines_in, wait_until, when_held
from tests.support.declared import declare
from tests.support.queries import edit_description, rows
from tests.support.s3 import contents, put

MANY_THREADS = 40  # more than one machine's scan has segments


@pytest.fixture(scope="module")
def wide_client(dead_url):
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=MANY_THREADS,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        ) as wide,
        distributed.Client(wide, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def large(proxy, numbers):
    edit_description(proxy, lambda table: table.update(TableSizeBytes=100 << 20))
    return numbers


def test_workers_get_equal_shares_of_a_short_scan(con, cluster, proxy, large):
    sql, released = f"SELECT sum(n) FROM {large}", threading.Event()
    con.execute(f"EXPLAIN {sql}")
    wait_until(lambda: not cluster.scheduler.tasks)
    proxy.intercept(lambda _, forward: released.wait(120) and forward(), "Scan")
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(rows, con, sql)
        try:
            wait_until(lambda: len(proxy.reads()) == 4)
            shares = [len(worker.processing) for worker in cluster.scheduler.workers.values()]
        finally:
            released.set()
        assert answer.result() == [(11175,)]
    assert shares == [16, 16]


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_scan_has_a_part_for_every_thread(connect, wide_client, proxy, large, is_declared):
    con, met = connect(cluster=wide_client), threading.Event()
    declare(con, large, "n int")
    sql = f"SELECT count(*), sum(n) FROM {'t' if is_declared else large}"
    con.execute(f"EXPLAIN {sql}")
    proxy.intercept(when_held(MANY_THREADS, met.set), "Scan")
    assert rows(con, sql) == [(150, 11175)]
    assert met.is_set()


def test_files_make_a_part_for_every_thread(connect, wide_client, s3, bucket):
    con, lines = connect(cluster=wide_client), [str(n) for n in range(10, 80)]
    put(s3, bucket, {f"many/{line}": f"{line}\n" for line in lines})
    declare_files(con, "f", "n int", f"s3://{bucket}/many/")
    con.execute(f"INSERT OVERWRITE DIRECTORY 's3://{bucket}/out/' SELECT n FROM f")
    assert lines_in(s3, bucket, "out/") == lines
    assert len(contents(s3, bucket, "out/")) >= MANY_THREADS, "each part writes a file"
