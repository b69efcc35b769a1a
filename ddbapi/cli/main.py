"""The entry point: runs what the arguments ask for, and turns failures into exit statuses."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence
from contextlib import closing

import ddbapi
from ddbapi.cli import arguments, output
from ddbapi.cli.text import printable_lines

# What a shell reports for a process that these signals ended.
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            _run(argv)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _BROKEN_PIPE
    except OSError as error:
        _discard_output()
        return _fail(error)
    except ddbapi.Error as error:
        return _fail(error)
    return 0


class _WithoutPandas:
    """pyarrow imports pandas if it can, which would take longer than most statements."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _run(argv: Sequence[str] | None) -> None:
    asked = arguments.parse(argv)
    if asked.command == "demo":
        from ddbapi.cli import demo

        demo.run(sys.stdout)
        return
    if "pandas" not in sys.modules:
        sys.meta_path.insert(0, _WithoutPandas())
    write = output.write_table if sys.stdout.isatty() else output.write_tsv
    with closing(ddbapi.connect(**asked.options | {"autocommit": True})) as con:
        cursor = con.execute(asked.sql)
        if cursor.description:
            write(cursor, sys.stdout)


def _fail(error: Exception) -> int:
    print(f"ddbapi: {printable_lines(str(error))}", file=sys.stderr)
    return 1


def _discard_output() -> None:
    """Python flushes standard output as it exits, which would fail again, and loudly."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
