"""A statement keeps every thread of the cluster busy."""

import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import distributed
import pytest

from benchmarks.loopback_cluster import local_cluster
from tests.cluster.support import declare_files, lines_in, wait_until, when_held
from tests.support.declared import declare
from tests.support.queries import edit_description, rows
from tests.support.s3 import contents, put

MANY_THREADS = 40  # more than one machine's scan has segments


@pytest.fixture(scope="module")
def wide_client(dead_url):
    with dask.config.set({"distributed.scheduler.worker-saturation": 2}):
        wide = local_cluster(1, MANY_THREADS)
    with wide, distributed.Client(wide, set_as_default=False) as connected:
        yield connected


@pytest.fixture
def large(proxy, numbers):
    edit_description(proxy, lambda table: table.update(TableSizeBytes=100 << 20))
    return numbers


def test_no_part_waits_on_a_busy_worker(con, cluster, proxy, large):
    sql, released, scheduler = f"SELECT sum(n) FROM {large}", threading.Event(), cluster.scheduler
    con.execute(f"EXPLAIN {sql}")
    wait_until(lambda: not scheduler.tasks)
    proxy.intercept(lambda _, forward: released.wait(120) and forward(), "Scan")
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(rows, con, sql)
        try:
            wait_until(lambda: len(proxy.reads()) == 4)
            held = [len(worker.processing) for worker in scheduler.workers.values()]
        finally:
            released.set()
        assert answer.result() == [(11175,)]
    assert held == [2, 2]
    wait_until(lambda: scheduler.WORKER_SATURATION == 1.1)


def test_a_saturation_that_the_owner_chose_stays(connect, wide_client, proxy, numbers):
    seen, scheduler = set(), wide_client.cluster.scheduler
    proxy.intercept(lambda _, forward: seen.add(scheduler.WORKER_SATURATION) or forward(), "Scan")
    assert rows(connect(cluster=wide_client), f"SELECT sum(n) FROM {numbers}") == [(11175,)]
    assert seen == {2}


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


def test_workers_that_join_later_get_parts(connect, proxy, numbers):
    with local_cluster(0, 20) as empty, distributed.Client(empty, set_as_default=False) as client:
        con, met = connect(cluster=client), threading.Event()
        edit_description(proxy, lambda table: table.update(TableSizeBytes=4 << 30))
        declare(con, numbers, "n int")
        con.execute("EXPLAIN SELECT n FROM t")
        proxy.intercept(when_held(20, met.set, after=16), "Scan")
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(rows, con, "SELECT n FROM t")
            wait_until(lambda: empty.scheduler.tasks)
            empty.scale(1)
            assert sorted(answer.result()) == [(n,) for n in range(150)]
    assert met.is_set()
