"""pydynox's parallel scan, which beats both its async form and threads over `sync_scan`."""

from functools import partial
from typing import Any

from pydynox import DynamoDBClient

from benchmarks.cases import Case
from benchmarks.contenders import Variants, frames
from benchmarks.datasets import SMALL
from benchmarks.environment import ACCESS_KEY, REGION, SECRET_KEY
from benchmarks.jobs import ReadAll, TopGroups


def variants(case: Case, endpoint: str) -> Variants:
    job = case.job
    if not isinstance(job, TopGroups | ReadAll):
        return {}
    client = DynamoDBClient(
        region=REGION, access_key=ACCESS_KEY, secret_key=SECRET_KEY, endpoint_url=endpoint
    )
    paths, names = frames.projection(job)

    def scan(segments: int) -> Any:
        items, _ = client.sync_parallel_scan(
            job.dataset.name,
            segments,
            projection_expression=", ".join(paths) or None,
            expression_attribute_names=names or None,
        )
        return frames.finish(job, items)

    return {f"segments={count}": partial(scan, count) for count in _segment_counts(case)}


def _segment_counts(case: Case) -> tuple[int, ...]:
    if case.latency:
        return (16, 32, 64, 128)
    return (1, 2, 4) if case.job.dataset is SMALL else (4, 16, 32)
