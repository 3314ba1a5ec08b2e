"""SQL on the workspace's SQLite files."""

from contextlib import suppress
from functools import partial

from crew.memory.versions import KEEP_LIMIT
from crew.protocols.errors import CommandError
from crew.protocols.ports import AgentContext
from crew.roles.command import builtin
from crew.roles.commands.sql_process import Answer, digest, run_sql
from crew.roles.isolation import isolated

SECONDS = 30
_TRIES = 20


class _Conflict(Exception):
    """Someone else changed the database while the statement ran on its copy."""


@builtin("never")
async def sql(ctx: AgentContext, database: str, statement: str) -> str:
    """Run SQL on a SQLite file, which is created if need be. Several statements succeed or fail together."""
    if not statement.strip() or "\0" in statement:
        raise CommandError("The statement is empty, or holds a NUL character.")
    if database.strip() in ("", ":memory:"):
        raise CommandError("Name a database file, such as data.db: nothing else lasts from one call to the next.")
    file = ctx.workspace.root / ctx.workspace.locate(database)
    if file.exists() and not file.is_file():
        raise CommandError(f"'{database}' is not a file. Give the path of a SQLite database.")
    for _ in range(_TRIES):
        try:
            answer = await isolated(run_sql, str(file), statement, KEEP_LIMIT, returns=Answer, seconds=SECONDS)
        except TimeoutError:
            raise CommandError(f"The statement timed out after {SECONDS} seconds. Nothing was changed.") from None
        with suppress(_Conflict):
            if answer.contents is not None:
                await ctx.workspace.update(database, partial(_replace, answer.basis, answer.contents))
            return answer.text
    raise CommandError(f"Others keep changing {database}, so nothing was changed. Try again.")


def _replace(basis: bytes, contents: bytes, present: bytes, version: str | None) -> bytes:
    if digest(present) != basis:
        raise _Conflict
    return contents
