"""A request's fields, tracked so that none can be ignored."""

from typing import Any

from benchmarks.paths import Path, parse_path
from benchmarks.replay.errors import Refusal
from benchmarks.replay.projection import Projection

_REQUIRED = object()


class Request:
    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = dict(fields)
        self._placeholders: dict[str, Any] = {}
        for field in ("ExpressionAttributeNames", "ExpressionAttributeValues"):
            if self._fields.get(field) == {}:
                raise Refusal(f"{field} must not be empty")
            self._placeholders |= self._fields.pop(field, {})
        self._unused = set(self._placeholders)

    def take(self, field: str, default: Any = _REQUIRED) -> Any:
        value = self._fields.pop(field, default)
        if value is _REQUIRED:
            raise Refusal(f"{field} is required")
        return value

    def placeholder(self, token: str) -> Any:
        if token not in self._placeholders:
            raise Refusal(f"The placeholder {token} is not defined")
        self._unused.discard(token)
        return self._placeholders[token]

    def path(self, text: str) -> Path:
        return tuple(
            self.placeholder(step) if str(step).startswith("#") else step
            for step in parse_path(text)
        )

    def projection(self) -> Projection | None:
        expression = self.take("ProjectionExpression", None)
        if expression is None:
            return None
        return Projection.of([self.path(text) for text in expression.split(",")])

    def finish(self) -> None:
        """Refuse whatever the operation did not take."""
        if self._fields:
            raise Refusal(f"The replay server does not implement {', '.join(self._fields)}")
        if self._unused:
            raise Refusal(f"Placeholders unused in expressions: {', '.join(sorted(self._unused))}")
