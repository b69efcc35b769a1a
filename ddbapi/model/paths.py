"""Paths to values in an item."""

Step = str | int
# An attribute's name, then map keys and list positions (from 0).
Path = tuple[Step, ...]


def show_name(name: str) -> str:
    """Spell a name as SQL would take it."""
    return name if name.isidentifier() else '"' + name.replace('"', '""') + '"'


def show_path(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{show_name(step)}" for step in path)
    return "".join(steps)[1:]
