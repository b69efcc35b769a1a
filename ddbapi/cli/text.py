"""Values as text that is exact, and safe to send to a terminal."""

from __future__ import annotations

import base64
import json
import re
from decimal import Decimal

# Control characters, line separators, marks that reorder text, and what UTF-8 cannot carry.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def as_text(value: object) -> str:
    """A value other than NULL: documents as JSON, binary as base64, numbers with every digit."""
    if isinstance(value, bool | dict | list | tuple):
        return _as_json(value)
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value)


def _as_json(value: object) -> str:
    # json cannot write a Decimal as a number, and msgspec turns NaN and infinity into null.
    if isinstance(value, dict):
        pairs = (f"{_as_json(as_text(key))}: {_as_json(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_json, value))}]"
    if isinstance(value, Decimal):
        return as_text(value)
    return json.dumps(value, ensure_ascii=False, default=as_text)


def printable(text: str) -> str:
    r"""One line, with unsafe characters spelt as in Python: \n, \x1b, \u202e."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    """As `printable`, but keeping the line breaks."""
    return "\n".join(map(printable, text.split("\n")))
