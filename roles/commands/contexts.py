"""Contexts: a folder for one line of research, whose card stays in the prompt of whoever works in it."""

from pathlib import Path

from crew.protocols.errors import CommandError
from crew.protocols.events import ContextSwitched
from crew.protocols.ports import AgentContext, Workspace
from crew.protocols.text import plain_name, suggest
from crew.roles.command import builtin
from crew.roles.files.access import exists, read_text
from crew.roles.verification.templates import folder_name, template_faults, template_path

_USUAL_CARD = Path(__file__).parents[1] / "prompts" / "context-card.md"


def card_path(name: str) -> str:
    return f"contexts/{name}/context.md"


def _names(workspace: Workspace) -> list[str]:
    return sorted(card.parent.name for card in (workspace.root / workspace.locate("contexts")).glob("*/context.md"))


def _find(workspace: Workspace, name: str) -> str:
    names = _names(workspace)
    if found := next((known for known in names if plain_name(known) == plain_name(name)), None):
        return found
    raise CommandError(f"There is no context '{name}'. {suggest(name, names)}")


def _card_template(workspace: Workspace) -> str:
    own = template_path("context")
    return read_text(workspace, own) if exists(workspace, own) else _USUAL_CARD.read_text("utf-8")


@builtin("read")
async def list_contexts(ctx: AgentContext) -> str:
    """Name the contexts, and show the form of a card."""
    workspace = ctx.workspace
    closed = {name: exists(workspace, f"contexts/{name}/summary.md") for name in _names(workspace)}
    lines = [f"- {name} ({'closed' if is_closed else 'open'})" for name, is_closed in closed.items()]
    return "\n".join([*(lines or ["There are no contexts."]), "", "A card has this form:", _card_template(workspace)])


@builtin("read")
async def get_current_context(ctx: AgentContext) -> str:
    """Show the card of the context that you work in."""
    name = (await ctx.thread()).context
    return read_text(ctx.workspace, card_path(name)) if name else "You work in no context."


@builtin("files")
async def create_context(ctx: AgentContext, name: str, text: str) -> str:
    """Open a line of research.

    Args:
        text: Its card, in Markdown, with the headings Goal, Abstract, Success metrics, Deliverables and Guidance.
    """
    if exists(ctx.workspace, path := card_path(name := folder_name(name))):
        raise CommandError(f"The context '{name}' exists already. Switch to it, or choose another name.")
    await ctx.workspace.change({path: text.encode()})
    gaps = " ".join(template_faults(_card_template(ctx.workspace), text))
    return f"Created {path}." + (f" Against the form of a card: {gaps}" if gaps else "")


@builtin("journal")
async def switch_context(ctx: AgentContext, name: str) -> str:
    """Work in a context. Its card stays in front of you."""
    name = _find(ctx.workspace, name)
    await ctx.record(ContextSwitched(name, thread=(await ctx.thread()).id))
    return f"You now work in '{name}'. Keep its files in contexts/{name}/."


@builtin("files")
async def evaluate_context(ctx: AgentContext, name: str, text: str) -> str:
    """Record how far a context has met its success metrics."""
    path = f"contexts/{_find(ctx.workspace, name)}/evaluations.md"
    await ctx.workspace.update(path, lambda old, _: b"\n".join(filter(None, [old, f"{text.rstrip()}\n".encode()])))
    return f"Added to {path}."


@builtin("files")
async def close_context(ctx: AgentContext, name: str, summary: str) -> str:
    """End a line of research, and save what it found."""
    name, thread = _find(ctx.workspace, name), await ctx.thread()
    if thread.context == name:
        await ctx.record(ContextSwitched("", thread=thread.id))
    await ctx.workspace.change({(path := f"contexts/{name}/summary.md"): f"{summary.rstrip()}\n".encode()})
    return f"Closed, with its summary in {path}."
