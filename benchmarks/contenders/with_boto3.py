"""A bare boto3 client. Its items stay in wire form: decoding them is not in its time."""

import boto3

from benchmarks.answers import WireItems
from benchmarks.cases import Case
from benchmarks.contenders import Variants
from benchmarks.environment import boto_arguments
from benchmarks.jobs import LookUps
from benchmarks.wire import Item


def variants(case: Case, endpoint: str, items: list[Item]) -> Variants:
    job = case.job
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
