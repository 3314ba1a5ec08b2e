"""Which names a new branch can take."""

from collections.abc import Iterable


def clash(name: str, branches: Iterable[str]) -> str | None:
    """The branch that leaves no room for this name: git cannot have both `a` and `a/b`."""
    return next((it for it in branches if f"{it}/".startswith(f"{name}/") or name.startswith(f"{it}/")), None)
