"""The team's shared memory, and an agent's own earlier steps."""

from crew.protocols.errors import CommandError
from crew.protocols.ports import TeamContext
from crew.roles.command import builtin


@builtin("journal", group="teamwork", needs="memory")  # the store merges duplicates
async def remember(ctx: TeamContext, text: str) -> str:
    """Keep one lasting fact for the whole team, and for later runs."""
    if not text.strip():
        raise CommandError("There is nothing to remember in an empty text.")
    await ctx.remember(text)
    return "Remembered."


@builtin("read", group="teamwork", needs="memory")
async def recall(ctx: TeamContext, query: str) -> str:
    """Search the team's memory, and your own earlier steps."""
    from crew.memory.notes.search import MAX_QUERY_CHARS, QUERY_CUT

    found = "\n".join(f"- {note}" for note in await ctx.recall(query)) or "Nothing was found."
    return f"{found}\n{QUERY_CUT}" if len(query) > MAX_QUERY_CHARS else found


@builtin("read", comes_with="read_file")  # offered from the start, since a new command would void the cache
async def reread(ctx: TeamContext, what: str, start: int = 0) -> str:
    """Read a part of this conversation that was cut, dropped or summarised.

    Args:
        what: The name that a note gave, or words to search for.
        start: The character to start at.
    """
    return ctx.reread(what, start)
