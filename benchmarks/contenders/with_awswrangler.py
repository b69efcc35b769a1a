"""awswrangler's `read_items`. Its items, converted here, come sooner than its own DataFrame."""

import warnings
from functools import partial
from typing import Any

import awswrangler as wr
import boto3
from botocore.config import Config

from benchmarks.cases import Case
from benchmarks.contenders import Variants, frames
from benchmarks.environment import ACCESS_KEY, REGION, SECRET_KEY
from benchmarks.jobs import ReadAll, TopGroups


def variants(case: Case, endpoint: str) -> Variants:
    job = case.job
    if not isinstance(job, TopGroups | ReadAll):
        return {}
    # Its parsing holds the GIL, so many threads pay only when there is latency to hide.
    counts = (8, 32) if case.latency else (1, 4)
    warnings.filterwarnings("ignore", "Attempting DynamoDB Scan")
    wr.config.dynamodb_endpoint_url = endpoint
    wr.config.botocore_config = Config(max_pool_connections=max(counts))
    session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=REGION)
    paths, names = frames.projection(job)
    # Giving the key saves it a DescribeTable on every call.
    roles = zip(job.dataset.key_names, ("HASH", "RANGE"), strict=False)
    key_schema = [{"AttributeName": name, "KeyType": role} for name, role in roles]

    def scan(threads: int) -> Any:
        items = wr.dynamodb.read_items(
            job.dataset.name,
            columns=paths,
            expression_attribute_names=names,
            allow_full_scan=True,
            as_dataframe=False,
            use_threads=threads,
            key_schema=key_schema,
            boto3_session=session,
        )
        return frames.finish(job, items)

    return {f"use_threads={count}": partial(scan, count) for count in counts}
