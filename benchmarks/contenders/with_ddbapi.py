"""ddbapi through its cursor, with default options on an undeclared table."""

from typing import Any

import ddbapi
from benchmarks.answers import Rows
from benchmarks.cases import Case
from benchmarks.contenders import Variants
from benchmarks.environment import boto_arguments
from benchmarks.jobs import LookUps, ReadAll, TopGroups


def variants(case: Case, endpoint: str) -> Variants:
    con, sql = ddbapi.connect(**boto_arguments(endpoint)), case.job.sql

    def rows(*parameters: Any) -> Rows:
        cursor = con.execute(sql, parameters)
        return Rows(cursor.description, cursor.fetchall())

    match case.job:
        case TopGroups():
            return {"fetchall": lambda: con.execute(sql).fetchall()}
        case ReadAll(form="rows"):
            return {"fetchall": rows}
        case ReadAll(form="frame"):
            return {"fetch_df": lambda: con.execute(sql).fetch_df()}
        case ReadAll(form="arrow"):
            return {"fetch_arrow_table": lambda: con.execute(sql).fetch_arrow_table()}
        case LookUps():
            keys = case.job.keys()
            return {"fetchall": lambda: [rows(key) for key in keys]}
    return {}
