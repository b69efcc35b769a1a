"""Reads the text of one statement."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokens import Token, TokenType

from ddbapi.errors import NotSupportedError, ProgrammingError
from ddbapi.sql.dialect import DIALECT, Node
from ddbapi.sql.functions import FORBIDDEN, INTERNAL_PREFIX, call_name
from ddbapi.sql.normalize import normalize
from ddbapi.sql.parameters import Placeholders, find_placeholders
from ddbapi.sql.structure import build_tree, table_name
from ddbapi.sql.tree import QueryTree

_CACHED_LENGTH = 20_000
_OTHER_STATEMENTS = frozenset(
    [
        "ALTER",
        "ANALYZE",
        "ATTACH",
        "BEGIN",
        "CALL",
        "CHECKPOINT",
        "COMMIT",
        "COPY",
        "CREATE",
        "DELETE",
        "DETACH",
        "DROP",
        "EXECUTE",
        "EXPORT",
        "FORCE",
        "IMPORT",
        "INSERT",
        "INSTALL",
        "LOAD",
        "MERGE",
        "PIVOT",
        "PRAGMA",
        "PREPARE",
        "RESET",
        "ROLLBACK",
        "SET",
        "SUMMARIZE",
        "TRUNCATE",
        "UNPIVOT",
        "UPDATE",
        "USE",
        "VACUUM",
    ]
)
_QUERY_STARTS = ("SELECT", "WITH", "FROM", "VALUES", "(")
_BEFORE_OTHER_COLONS = {
    *(TokenType.VAR, TokenType.IDENTIFIER, TokenType.STRING, TokenType.NUMBER),
    *(TokenType.L_BRACKET, TokenType.R_BRACKET, TokenType.R_PAREN, TokenType.PLACEHOLDER),
}
_SUPPORTED = "ddbapi runs SELECT, EXPLAIN, DESCRIBE and SHOW TABLES."


@dataclass(frozen=True, eq=False)
class Statement:
    placeholders: Placeholders


@dataclass(frozen=True, eq=False)
class SelectStatement(Statement):
    tree: QueryTree


@dataclass(frozen=True, eq=False)
class Explain(Statement):
    query: SelectStatement


@dataclass(frozen=True, eq=False)
class DescribeQuery(Statement):
    query: SelectStatement


@dataclass(frozen=True, eq=False)
class DescribeTable(Statement):
    table: str


class ShowTables(Statement):
    pass


def parse(text: str) -> Statement:
    """Statements are immutable, so threads and connections share the recent ones."""
    return _parse_cached(text) if len(text) <= _CACHED_LENGTH else _parse(text)


def _parse(text: str) -> Statement:
    tokens = _tokenize(text)
    first = _word(tokens, 0)
    if first == "SHOW":
        if len(tokens) == 2 and _word(tokens, 1) == "TABLES":
            return ShowTables(Placeholders())
        raise NotSupportedError(f"This SHOW is not supported. {_SUPPORTED}")
    if first == "EXPLAIN":
        query = _select(tokens[1:], text)
        return Explain(query.placeholders, query)
    if first in ("DESCRIBE", "DESC"):
        if _word(tokens, 1) in _QUERY_STARTS:
            query = _select(tokens[1:], text)
            return DescribeQuery(query.placeholders, query)
        rest = tokens[2:] if _word(tokens, 1) == "TABLE" and len(tokens) > 2 else tokens[1:]
        return DescribeTable(Placeholders(), table_name(_to_tree(rest, text, exp.Table)))
    return _select(tokens, text)


_parse_cached = functools.lru_cache(maxsize=512)(_parse)


def _word(tokens: Sequence[Token], position: int) -> str:
    if position >= len(tokens):
        return ""
    token = tokens[position]
    quoted = token.token_type in (TokenType.IDENTIFIER, TokenType.STRING)
    return "" if quoted else token.text.upper()


def _tokenize(text: str) -> list[Token]:
    try:
        text.encode()
        tokens = DIALECT.tokenize(text)
    except UnicodeEncodeError as error:
        raise ProgrammingError(f"Character {error.start + 1} is not valid Unicode.") from error
    except TokenError as error:
        reason = error.__cause__ or "a quote or a comment is never closed"
        raise ProgrammingError(f"Syntax error: {reason}.") from error
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise ProgrammingError("The statement is empty.")
    for token in tokens:
        if token.token_type == TokenType.SEMICOLON:
            raise ProgrammingError("execute() takes one statement at a time.")
        if token.token_type == TokenType.VAR and any(quote in token.text for quote in "‘’“”"):  # noqa: RUF001
            raise ProgrammingError(
                f"Line {token.line} has typographic quotes, as web pages and word processors make "
                f"them: {token.text}. Retype them as ' for text or \" for names."
            )
    return _with_placeholders(tokens)


def _with_placeholders(tokens: list[Token]) -> list[Token]:
    """Make one token of each `:name`, as the parser takes `SELECT :name` for `alias: value`."""
    merged: list[Token] = []
    for token in tokens:
        if len(merged) > 1 and _is_placeholder(merged[-2], merged[-1], token):
            merged[-1].token_type, merged[-1].text = TokenType.PLACEHOLDER, token.text
        else:
            merged.append(token)
    return merged


def _is_placeholder(before: Token, colon: Token, name: Token) -> bool:
    if colon.token_type != TokenType.COLON or name.start != colon.end + 1:
        return False
    ends_a_word = before.end + 1 == colon.start and before.text.isidentifier()
    follows_value = ends_a_word or before.token_type in _BEFORE_OTHER_COLONS
    return _word([name], 0).isidentifier() and not follows_value


def _to_tree(tokens: list[Token], text: str, into: type[Node] | None = None) -> Node:
    if not tokens:
        raise ProgrammingError("Syntax error: the statement ends too early.")
    parser = DIALECT.parser()
    try:
        (node,) = parser.parse_into(into, tokens, text) if into else parser.parse(tokens, text)
    except ParseError as error:
        raise ProgrammingError(_syntax_message(error)) from error
    if not isinstance(node, Node):
        raise ProgrammingError(f"Syntax error. {_SUPPORTED}")
    return node


def _syntax_message(error: ParseError) -> str:
    if not error.errors or error.errors[0].get("line") is None:
        return f"Syntax error: {error}"
    found = error.errors[0]
    if "recursion depth" in found["description"]:
        return "The statement is nested too deeply."
    near = found["highlight"] or ""
    column = max(found["col"] - len(near) + 1, 1)
    reason = found["description"].partition(" but got <")[0]
    if "<class" in reason or reason.startswith("Invalid expression"):
        reason = "Something is missing or out of place here"
    hint = " A name with a hyphen needs double quotes." if near == "-" else ""
    return f'Syntax error at line {found["line"]}, column {column}, near "{near}". {reason}.{hint}'


def _select(tokens: list[Token], text: str) -> SelectStatement:
    first = _word(tokens, 0)
    if first in _OTHER_STATEMENTS:
        raise NotSupportedError(f"{first} is not supported. {_SUPPORTED}")
    if tokens and first not in _QUERY_STARTS:
        raise ProgrammingError(f'Syntax error at "{tokens[0].text}". {_SUPPORTED}')
    node = _to_tree(tokens, text)
    normalize(node)
    for call in node.find_all(exp.Anonymous):
        name = call_name(call)
        if name in FORBIDDEN or name.startswith((INTERNAL_PREFIX, "__internal")):
            raise NotSupportedError(f"The function {name} is not available.")
    return SelectStatement(find_placeholders(node), build_tree(node))
