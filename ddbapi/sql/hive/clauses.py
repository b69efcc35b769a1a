"""Hive's clauses, as the default dialect has them."""

from __future__ import annotations

from sqlglot import exp

from ddbapi.errors import NotSupportedError
from ddbapi.sql.dialect import Node

# These mean the same in both dialects.
_PLAIN = (
    *(exp.Subquery, exp.With, exp.CTE, exp.From, exp.Table, exp.TableAlias, exp.Lateral),
    *(exp.Where, exp.Having, exp.Qualify, exp.Order, exp.Ordered, exp.Limit, exp.Offset),
    *(exp.Rollup, exp.Cube, exp.GroupingSets, exp.Cluster, exp.Values, exp.Distinct),
    *(exp.Alias, exp.Aliases, exp.Star, exp.Identifier, exp.Var),
)


def rewrite_clauses(node: Node) -> bool:
    """False if the node is no clause."""
    if isinstance(node, exp.Select | exp.SetOperation):
        _order(node)
        _offset(node)
    elif isinstance(node, exp.Group):
        _group(node)
    elif isinstance(node, exp.Join):
        if node.args.get("on") and node.kind == "CROSS":
            node.set("kind", None)
    else:
        return isinstance(node, _PLAIN)
    return True


def spell_out_grouping_ids(query: Node) -> None:
    for column in list(query.find_all(exp.Column)):
        if column.name.lower() == "grouping__id":
            select = column.parent_select
            group = select.args.get("group") if select else None
            listed = (group.find(exp.Rollup, exp.Cube) if group else None) or exp.Tuple()
            keys = listed.expressions or (group.expressions if group else [])
            if not keys or isinstance(keys[0], exp.GroupingSets):
                raise NotSupportedError("GROUPING__ID needs a GROUP BY that lists its keys.")
            call = exp.Anonymous(this="grouping_id", expressions=[key.copy() for key in keys])
            if column.parent is select and column.arg_key == "expressions":
                column.replace(exp.Alias(this=call, alias=column.this))
            else:
                column.replace(call)


def _order(query: Node) -> None:
    """As with one reducer: DISTRIBUTE BY does nothing, and SORT BY sorts every row."""
    query.set("distribute", None)
    for name in ("sort", "cluster"):
        if clause := query.args.get(name):
            if query.args.get("order"):
                raise NotSupportedError("A query takes one of ORDER BY, SORT BY and CLUSTER BY.")
            keys = [
                key if isinstance(key, exp.Ordered) else exp.Ordered(this=key, nulls_first=True)
                for key in clause.expressions
            ]
            query.set(name, None)
            query.set("order", exp.Order(expressions=keys))


def _offset(query: Node) -> None:
    limit, offset = query.args.get("limit"), query.args.get("offset")
    if limit and offset:
        count, skipped = limit.find(exp.Placeholder), offset.find(exp.Placeholder)
        if count and skipped and count.name.startswith("?") and skipped.name.startswith("?"):
            offset.meta["first"] = int(skipped.name[1:]) < int(count.name[1:])


def _group(group: exp.Group) -> None:
    """In Hive, WITH ROLLUP, WITH CUBE and GROUPING SETS take the place of the list before them."""
    keys = group.expressions
    for name in ("rollup", "cube"):
        for part in group.args.get(name) or ():
            if not part.expressions:
                part.set("expressions", keys)
                group.set("expressions", [])
    if group.args.get("grouping_sets"):
        group.set("expressions", [])
