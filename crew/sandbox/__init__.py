"""Run shell commands that can touch only their workspace."""

from crew.sandbox.base import Confinement, Sandbox

__all__ = ["Confinement", "Sandbox", "choose_sandbox"]


def choose_sandbox(kind: str) -> Sandbox:
    """The sandbox of that kind, or of "container:IMAGE", after a trial command has worked in it.

    Raises `CrewError` when there is none.
    """
    if kind.startswith("container:"):
        from crew.sandbox.container_engines import container_of

        return container_of(kind.removeprefix("container:"))
    from crew.sandbox.choice import choose

    return choose(kind)
