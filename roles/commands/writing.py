"""Writing, editing, moving and deleting files."""

from typing import Annotated

from anyio.to_thread import run_sync
from pydantic import Field

from crew.protocols.errors import CommandError, NoChange
from crew.protocols.ports import AgentContext
from crew.roles.command import builtin
from crew.roles.commands.editing.excerpts import changed_lines
from crew.roles.commands.editing.functions import replace_functions
from crew.roles.commands.editing.replacing import Replaced, replace
from crew.roles.commands.editing.syntax import find_fault, is_checked, new_fault
from crew.roles.files.masked import MaskedText, secrets_of
from crew.roles.files.text import TextFile, decode

PythonCode = Annotated[str, Field(json_schema_extra={"contentMediaType": "text/x-python"})]

_BROKEN = " It is not valid {0.language} now. Line {0.line}: {0.message}."
_UNFINISHED = " It is not valid {0.language} yet, which is fine if more follows. Line {0.line}: {0.message}."


@builtin("files", group="editing", blocks={"text": "\n"})
async def write_file(ctx: AgentContext, path: str, text: str) -> str:
    """Create a file, or replace all of its text."""
    seen = (await ctx.thread()).seen.get(ctx.workspace.locate(path))
    before = after = ""

    def write(data: bytes, version: str | None) -> bytes:
        nonlocal before, after
        if seen and version and version != seen:
            raise CommandError(f"{path} has changed since you read it. Read it again, then make your change.")
        try:
            file = decode(data)
        except CommandError:  # binary, so it has no form to keep
            file = TextFile()
        before = file.text
        after = MaskedText(before, secrets_of(ctx)).rewritten(text)
        return file.encode(after)

    await ctx.workspace.update(path, write)
    if after and after == before:
        return f"{path} held that very text already, so nothing has changed."
    return f"Wrote {path}.{await _syntax_note(_BROKEN, path, before, after)}"


@builtin("files", group="editing", blocks={"old": "", "new": ""})
async def edit_file(ctx: AgentContext, path: str, old: str, new: str, replace_all: bool = False) -> str:
    """Replace the text `old`, which must be unique in the file, with `new`."""
    if not old:
        raise CommandError("`old` is empty. Give the text to replace, or use append_file or write_file.")
    if old == new:
        raise NoChange("`old` and `new` are the same, so nothing would change.")
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    before, after, edited = "", "", Replaced("", 0, reindented=False)

    def substitute(text: str, old: str, new: str) -> str:
        nonlocal edited
        edited = replace(text, old, new, replace_all, parses=lambda text: not find_fault(path, text))
        return edited.text

    def edit(data: bytes, version: str | None) -> bytes:
        nonlocal before, after
        file = decode(data if version else ctx.workspace.read(path)[0])  # which explains a missing file
        before = file.text
        after = MaskedText(before, secrets_of(ctx)).edited(old, new, substitute)
        return file.encode(after)

    await ctx.workspace.update(path, edit)
    how = f" in {edited.places} places" * (edited.places > 1) + ", fitting the indentation" * edited.reindented
    note = await _syntax_note(_BROKEN, path, before, after)
    scrub = secrets_of(ctx).scrub
    return f"Edited {path}{how}.{note} {await run_sync(lambda: changed_lines(scrub(before), scrub(after)))}"


@builtin("files", group="editing", variant_of="edit_file", needs="python", blocks={"code": "\n"})
async def replace_function(ctx: AgentContext, path: str, code: PythonCode) -> str:
    """Replace a function in a Python file with a correct one, written without its docstring."""
    names: list[str] = []

    def substitute(text: str) -> str:
        nonlocal names
        text, names = replace_functions(text, code)
        return text

    def edit(data: bytes, version: str | None) -> bytes:
        file = decode(data if version else ctx.workspace.read(path)[0])  # which explains a missing file
        return file.encode(MaskedText(file.text, secrets_of(ctx)).changed(substitute))

    await ctx.workspace.update(path, edit)
    return f"Replaced {', '.join(names)} in {path}."


@builtin("files", group="editing", blocks={"text": "\n"})
async def append_file(ctx: AgentContext, path: str, text: str) -> str:
    """Add text to the end of a file."""
    before = ""

    def append(data: bytes, version: str | None) -> bytes:
        nonlocal before
        file = decode(data)
        before = file.text
        return file.encode(before + MaskedText("", secrets_of(ctx)).added(text))

    await ctx.workspace.update(path, append)
    return f"Appended to {path}.{await _syntax_note(_UNFINISHED, path, before, before + text)}"


async def _syntax_note(wording: str, path: str, before: str, after: str) -> str:
    """A sentence on the syntax error that a change brought in, if it did."""
    fault = await run_sync(new_fault, path, before, after.removeprefix("\ufeff")) if is_checked(path) else None
    return wording.format(fault) if fault else ""


@builtin("files", group="editing")
async def move_file(ctx: AgentContext, path: str, to: str) -> str:
    """Move or rename a file."""
    await ctx.workspace.move(path, to)
    return f"Moved {path} to {to}."


@builtin("files", group="editing")
async def delete_file(ctx: AgentContext, path: str) -> str:
    """Delete a file."""
    await ctx.workspace.change({path: None})
    return f"Deleted {path}."
