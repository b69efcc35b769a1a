"""Fixtures: a real server on loopback, tables on it, and connections through a recording proxy."""

import socket
import uuid
from contextlib import ExitStack, closing
from functools import partial

import boto3
import pytest

import ddbapi
from ddbapi.cli.sandbox import REGION, isolated_aws, ministack
from tests.support import tables
from tests.support.dynalite import dynalite
from tests.support.proxy import Proxy

SERVERS = {"ministack": ministack, "dynalite": dynalite}


def pytest_addoption(parser):
    parser.addoption("--server", choices=SERVERS, default="ministack", help="the emulator to use")


def pytest_configure(config):
    config.addinivalue_line("markers", "ministack_only(reason): skip on dynalite")


def pytest_runtest_setup(item):
    marker = item.get_closest_marker("ministack_only")
    if marker and item.config.getoption("server") != "ministack":
        pytest.skip(marker.args[0] if marker.args else marker.kwargs["reason"])


@pytest.fixture(scope="session", autouse=True)
def dead_url():
    """A URL that refuses connections. Clients that name no endpoint go there, not to AWS."""
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{never_listening.getsockname()[1]}"
        with isolated_aws(url):
            yield url


@pytest.fixture(scope="session")
def server_url(pytestconfig):
    with SERVERS[pytestconfig.getoption("server")]() as url:
        yield url


@pytest.fixture(scope="session")
def dynamodb(server_url, dead_url):
    """A boto3 client that bypasses the proxy."""
    with closing(boto3.Session().client("dynamodb", endpoint_url=server_url)) as client:
        yield client


@pytest.fixture(scope="session")
def make_table(dynamodb):
    """`make_table(items, key="id", ...)` gives a new table's name: see `tables.make_table`."""
    return partial(tables.make_table, dynamodb)


@pytest.fixture
def proxy(server_url):
    """A proxy for this test alone, so that no other test's late request is recorded."""
    with Proxy(server_url) as running:
        yield running


@pytest.fixture
def connect(proxy):
    """`connect(**options)` connects through the proxy, as an identity with nothing cached yet."""
    # Letters in the key matter: ministack takes a key of 12 digits for another account.
    keys = {"aws_access_key_id": f"TEST{uuid.uuid4().hex}", "aws_secret_access_key": "dummy"}

    def open_connection(**options):
        defaults = {"endpoint_url": proxy.url, "region_name": REGION}
        if not options.keys() & {"session", "profile_name"}:
            defaults |= keys
        return opened.enter_context(closing(ddbapi.connect(**defaults | options)))

    with ExitStack() as opened:
        yield open_connection


@pytest.fixture
def con(connect):
    return connect()
