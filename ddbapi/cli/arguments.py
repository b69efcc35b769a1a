"""The command line. Its connection flags are generated from `Options`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NoReturn

from ddbapi.cli.text import printable
from ddbapi.options import Options

_OPTIONS = [
    option
    for option in fields(Options)
    if option.metadata["as_text"] and option.name != "autocommit"
]
_SHORT_FORMS = {"region_name": ["--region"], "profile_name": ["--profile"]}


@dataclass(frozen=True)
class Arguments:
    command: str | None
    sql: str
    options: dict[str, Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def parse(argv: Sequence[str] | None) -> Arguments:
    """Read the arguments, or print help or a usage error and exit."""
    parser = _parser()
    given = vars(parser.parse_args(argv))
    command, statements = given["command"], given["execute"]
    options = {o.name: given[o.name] for o in _OPTIONS if given[o.name] is not None}
    if not (command or statements or options):
        parser.print_help()
        parser.exit()
    if command and (statements or options):
        parser.error("demo runs on its own emulator, and takes neither -e nor connection options")
    if not command and len(statements) != 1:
        parser.error("give one statement to run, with -e SQL")
    return Arguments(command, statements[0] if statements else "", options)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ddbapi",
        usage="ddbapi [connection options] -e SQL\n       ddbapi demo",
        description="Run SQL on DynamoDB. Credentials are found as the AWS CLI finds them.",
        epilog="A terminal gets a table. A pipe gets tab-separated rows without a header, with "
        r"\N for NULL, backslash escapes, documents as JSON and binary as base64.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "command",
        nargs="?",
        choices=["demo"],
        metavar="demo",
        help="Show queries on generated data in a local emulator. Needs no AWS account.",
    )
    parser.add_argument(
        "-e", "--execute", action="append", default=[], metavar="SQL", help="Run one statement."
    )
    group = parser.add_argument_group("connection options")
    for option in _OPTIONS:
        flags = [*_SHORT_FORMS.get(option.name, []), f"--{option.name.replace('_', '-')}"]
        kind: dict[str, Any] = {"metavar": option.name.rpartition("_")[2].upper()}
        if isinstance(option.default, bool):
            kind = {"action": argparse.BooleanOptionalAction}
        about = option.metadata["help"].replace("%", "%%")
        group.add_argument(*flags, dest=option.name, help=about, **kind)
    return parser
