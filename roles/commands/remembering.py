"""The team's shared memory."""

from protocols.errors import CommandError
from protocols.ports import Office
from roles.commands.base import builtin


@builtin("journal", needs="memory")  # the store merges duplicates
async def remember(office: Office, text: str) -> str:
    """Keep one lasting fact for the whole team, and for later runs."""
    if not text.strip():
        raise CommandError("There is nothing to remember in an empty text.")
    await office.remember(text)
    return "Remembered."


@builtin("read", needs="notes")
async def recall(office: Office, query: str) -> str:
    """Search the team's memory, and your own earlier steps."""
    return "\n".join(f"- {note}" for note in await office.recall(query)) or "Nothing was found."


COMMANDS = (remember, recall)
