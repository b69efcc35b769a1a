"""Cuts wire items down to the paths that a request names."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

from benchmarks.paths import Path
from benchmarks.replay.errors import Refusal
from benchmarks.wire import Item

_Tree = dict[str | int, "_Tree"]


@dataclass(frozen=True)
class Projection:
    """A ProjectionExpression: what is kept stays where it was in the document."""

    paths: frozenset[Path]

    @classmethod
    def of(cls, paths: list[Path]) -> Projection:
        for one, other in permutations(paths, 2):
            if one == other[: len(one)]:
                raise Refusal(f"Two document paths overlap with each other: {one}, {other}")
        return cls(frozenset(paths))

    @cached_property
    def _tree(self) -> _Tree:
        tree: _Tree = {}
        for path in sorted(self.paths, key=lambda path: [(type(s) is int, s) for s in path]):
            branch = tree
            for step in path:
                if branch and type(next(iter(branch))) is not type(step):
                    raise Refusal(f"Two document paths conflict with each other at {path}")
                branch = branch.setdefault(step, {})
        return tree

    def apply(self, item: Item) -> Item:
        kept = _prune({"M": item}, self._tree)
        return kept["M"] if kept else {}


class ColumnList(Projection):
    """PartiQL's select list: each value comes at the top, under the last name in its path."""

    @cached_property
    def _named(self) -> dict[str, Path]:
        named = {path[-1]: path for path in sorted(self.paths, key=str)}
        if len(named) < len(self.paths) or not all(isinstance(name, str) for name in named):
            raise Refusal("The replay server needs every column to end in a name of its own")
        return {str(name): path for name, path in named.items()}

    def apply(self, item: Item) -> Item:
        row = {}
        for name, path in self._named.items():
            value: Any = {"M": item}
            for step in path:
                value = value and _child(value, step)
            if value:
                row[name] = value
        return row


def _child(tagged: Item, step: str | int) -> Item | None:
    if isinstance(step, str):
        return tagged.get("M", {}).get(step)
    elements = tagged.get("L", ())
    return elements[step] if step < len(elements) else None


def _prune(tagged: Item, tree: _Tree) -> Item | None:
    kept = {}
    for step, branch in tree.items():
        child = _child(tagged, step)
        if child and branch:
            child = _prune(child, branch)
        if child:
            kept[step] = child
    if not kept:
        return None
    return {"M": kept} if "M" in tagged else {"L": list(kept.values())}
