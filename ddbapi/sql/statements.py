"""Reads the text of one statement."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp

from ddbapi.errors import NotSupportedError, ProgrammingError
from ddbapi.model.definitions import Definition, Name, View
from ddbapi.sql.command_parser import check_quotes, parse_command
from ddbapi.sql.commands import Command
from ddbapi.sql.dialect import Node
from ddbapi.sql.functions import FORBIDDEN, INTERNAL_PREFIX, call_name
from ddbapi.sql.hive.reader import from_hive
from ddbapi.sql.normalize import normalize
from ddbapi.sql.parameters import find_placeholders
from ddbapi.sql.structure import build_tree, table_name
from ddbapi.sql.tokens import to_tree, tokenize, word
from ddbapi.sql.tree import QueryTree

_CACHED_LENGTH = 20_000
_SHALLOW_LENGTH = 200
_RECURSION_LIMIT = 5000
_OTHER_STATEMENTS = re.compile(
    "ALTER|ANALYZE|ATTACH|BEGIN|CALL|CHECKPOINT|COMMIT|COPY|CREATE|DELETE|DETACH|DROP|EXECUTE"
    "|EXPORT|FORCE|IMPORT|INSERT|INSTALL|LOAD|MERGE|PIVOT|PRAGMA|PREPARE|RESET|ROLLBACK|SET|SHOW"
    "|SUMMARIZE|TRUNCATE|UNPIVOT|UPDATE|USE|VACUUM"
)
_QUERY_STARTS = ("SELECT", "WITH", "FROM", "VALUES", "(")
_GAP = r"(?:\s|--[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*"
_PREFIX = re.compile(
    rf"{_GAP}(?:(EXPLAIN)|DESC(?:RIBE)?(?:\s+(?:TABLE|FORMATTED|EXTENDED)(?=\s+\S))?)\b"
    rf"{_GAP}(?=((?:SELECT|WITH|FROM|VALUES)\b|\()?)",
    re.IGNORECASE,
)


class SelectStatement:
    def __init__(self, text: str, dialect: str) -> None:
        self._text = from_hive(text) if dialect == "hive" else text
        node = _query_node(self._text)
        self.placeholders = find_placeholders(node)
        self._unused = [node]  # building a tree changes the node, so each needs its own
        self._built: tuple[dict[Name, Definition | None], QueryTree] | None = None

    def tree(self, define: Callable[[Name], Definition | None]) -> QueryTree:
        """The same tree as before, so long as its names still have the same definitions."""
        built = self._built
        if built and all(define(name) == known for name, known in built[0].items()):
            return built[1]
        asked: dict[Name, Definition | None] = {}

        def define_once(name: Name) -> Definition | None:
            if name not in asked:
                asked[name] = define(name)
            return asked[name]

        try:
            node = self._unused.pop()
        except IndexError:
            node = _query_node(self._text)
        tree = build_tree(node, define_once, _view_node)
        self._built = asked, tree
        return tree


@dataclass(frozen=True)
class Explain:
    query: SelectStatement


@dataclass(frozen=True)
class DescribeQuery:
    query: SelectStatement


@dataclass(frozen=True)
class DescribeTable:
    name: Name


Statement = SelectStatement | Explain | DescribeQuery | DescribeTable | Command


def parse(text: str, dialect: str) -> Statement:
    """Threads and connections share the recent statements."""
    return (_parse_cached if len(text) <= _CACHED_LENGTH else _parse)(text, dialect)


def _parse(text: str, dialect: str) -> Statement:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ProgrammingError(f"Character {error.start + 1} is not valid Unicode.") from error
    if len(text) > _SHALLOW_LENGTH and sys.getrecursionlimit() < _RECURSION_LIMIT:
        sys.setrecursionlimit(_RECURSION_LIMIT)  # the parser takes some 25 frames for each level
    if command := parse_command(text, dialect):
        return command
    check_quotes(text, dialect)
    prefix = _PREFIX.match(text)
    if prefix is None:
        return SelectStatement(text, dialect)
    rest = re.sub(r"\S", " ", prefix[0]) + text[prefix.end() :]  # errors keep their places
    if prefix[1]:
        return Explain(SelectStatement(rest, dialect))
    if prefix[2]:
        return DescribeQuery(SelectStatement(rest, dialect))
    return DescribeTable(table_name(to_tree(tokenize(rest), rest, exp.Table)))


_parse_cached = functools.lru_cache(maxsize=512)(_parse)


def _view_node(view: View) -> Node:
    node = _query_node(from_hive(view.sql) if view.dialect == "hive" else view.sql)
    if node.find(exp.Placeholder):
        raise ProgrammingError("A view cannot have placeholders.")
    return node


def _query_node(text: str) -> Node:
    tokens = tokenize(text)
    first = word(tokens, 0)
    if _OTHER_STATEMENTS.fullmatch(first):
        raise NotSupportedError(f"This {first} statement is not supported here.")
    if first not in _QUERY_STARTS:
        raise ProgrammingError(f'Syntax error at "{tokens[0].text}": no statement starts so.')
    node = to_tree(tokens, text)
    for call in node.find_all(exp.Anonymous):
        name = call_name(call)
        if name in FORBIDDEN or name.startswith((INTERNAL_PREFIX, "__internal")):
            raise NotSupportedError(f"The function {name} is not available.")
        if name == "begins_with":  # DynamoDB's name for it
            call.set("this", "starts_with")
    normalize(node)
    return node
