"""A bare boto3 client. Its items stay in wire form: decoding them is not in its time."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import boto3

from benchmarks.answers import WireItems
from benchmarks.cases import Case
from benchmarks.contenders import Variants
from benchmarks.environment import boto_arguments
from benchmarks.hive_jobs import Import
from benchmarks.jobs import LookUps
from benchmarks.wire import Item


def variants(case: Case, endpoint: str, items: list[Item]) -> Variants:
    job = case.job
    if isinstance(job, Import):
        return _batch_writers(job.table, job.renamed(items), endpoint)
    if not isinstance(job, LookUps):
        return {}
    client = boto3.Session().client("dynamodb", **boto_arguments(endpoint))
    table, key_name, keys = job.dataset.name, job.key_name, job.keys()

    def get_item(key: str) -> WireItems:
        return WireItems([client.get_item(TableName=table, Key={key_name: {"S": key}})["Item"]])

    def query(key: str) -> WireItems:
        reply = client.query(
            TableName=table,
            KeyConditionExpression="#key = :key",
            ExpressionAttributeNames={"#key": key_name},
            ExpressionAttributeValues={":key": {"S": key}},
        )
        return WireItems(reply["Items"])

    read = get_item if job.operation == "GetItem" else query
    return {read.__name__: lambda: [read(key) for key in keys]}


def _batch_writers(name: str, items: list[Item], endpoint: str) -> Variants:
    resources = [boto3.Session().resource("dynamodb", **boto_arguments(endpoint)) for _ in range(4)]

    def write(resource: Any, share: list[Item]) -> None:
        with resource.Table(name).batch_writer() as writer:
            for item in share:
                writer.put_item(item)

    def on_threads(count: int) -> None:
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(write, resources, [items[i::count] for i in range(count)]))

    return {f"batch_writer, threads={count}": partial(on_threads, count) for count in (1, 4)}
