"""Paths into documents, such as `lines[0].price`."""

import re
from typing import Any

Path = tuple[str | int, ...]

_STEP = re.compile(r'(#?\w+|"[^"]+")((?:\[\d+\])*)')


def parse_path(text: str) -> Path:
    steps: list[str | int] = []
    for part in text.strip().split("."):
        if not (step := _STEP.fullmatch(part)):
            raise ValueError(f"Not a path: {text}")
        steps += [step[1].strip('"'), *map(int, re.findall(r"\d+", step[2]))]
    return tuple(steps)


def follow(value: Any, path: Path) -> Any:
    """The value at a path in a plain Python item, or None."""
    try:
        for step in path:
            value = value[step]
    except LookupError:
        return None
    return value
