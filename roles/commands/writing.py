"""Writing, editing, moving and deleting files."""

from contextlib import suppress
from typing import Annotated

from anyio.to_thread import run_sync
from pydantic import Field

from crew.protocols.errors import CommandError, NoChange
from crew.protocols.ports import AgentContext
from crew.protocols.records import Result
from crew.roles.command import builtin
from crew.roles.commands.editing.excerpts import changed_lines
from crew.roles.commands.editing.functions import replace_functions
from crew.roles.commands.editing.losses import UNDO, check_placeholders, unread_note
from crew.roles.commands.editing.numbering import LINE_NUMBER, first_number, without_numbers
from crew.roles.commands.editing.replacing import Replaced, replace
from crew.roles.commands.editing.syntax import find_fault, is_checked, new_fault
from crew.roles.files.documents import kind_of
from crew.roles.files.masked import MaskedText
from crew.roles.files.notebooks import Notebook, check_json, empty_notebook, is_cells, is_notebook, open_text
from crew.roles.files.text import TextFile

PythonCode = Annotated[str, Field(json_schema_extra={"contentMediaType": "text/x-python"})]

_BROKEN = " It is not valid {0.language} now. Line {0.line}: {0.message}."
_UNFINISHED = " It is not valid {0.language} yet, which is fine if more follows. Line {0.line}: {0.message}."
_UNNUMBERED = " The line numbers copied from read_file were left out."


@builtin("files", group="editing", blocks={"text": "\n"})
async def write_file(ctx: AgentContext, path: str, text: str) -> Result:
    """Create a file, or replace all of its text."""
    thread, real, secrets = await ctx.thread(), ctx.workspace.locate(path), ctx.secrets
    seen = thread.seen.get(real)
    parts = thread.parts_read.get(real) if seen else []  # None if it was read whole
    before = after = notes = ""

    def write(data: bytes, version: str | None) -> bytes:
        nonlocal before, after, notes
        if seen and version and version != seen:
            raise CommandError(f"{path} has changed since you read it. Read it again, then make your change.")
        file, notes = _to_replace(ctx, real, data, text, was_read=bool(seen))
        before = file.text
        new, tidied = _as_meant(text, before)
        after = MaskedText(before, secrets).rewritten(new)
        warning = check_placeholders(before, after, secrets.scrub)
        unread = "" if parts is None else unread_note(before, after, parts, secrets.scrub)
        notes += tidied + (warning or unread)
        return file.encode(after)

    await ctx.workspace.update(path, write)
    if after and after == before:
        return Result(f"{path} held that very text already, so nothing has changed.")
    said = f"Wrote {_named(ctx, path)}.{await _syntax_note(_BROKEN, path, before, after)}{notes}"
    # All of it is the agent's own text now, so no part is unread any more.
    known = (await ctx.thread()).seen.get(real) if parts is not None and before else None
    return Result(said, seen={real: known} if known else {})


def _to_replace(
    ctx: AgentContext, path: str, data: bytes, text: str, was_read: bool
) -> tuple[TextFile | Notebook, str]:
    """The file whose form a new text takes, and a sentence on what is lost besides lines of text."""
    if was_read and kind_of(path, data):
        raise CommandError(f"Plain text would spoil the document {path}. Write another file, or delete it first.")
    try:
        file = open_text(path, data, ctx.secrets.scrub)
    except CommandError:
        return TextFile(), f" It replaced a binary file of {len(data):,} bytes. {UNDO}"
    if not isinstance(file, Notebook):
        return empty_notebook() if is_notebook(path) and is_cells(text) and not data else file, ""
    if not text.lstrip().startswith("{"):
        return file, ""
    check_json(text)
    return file.file, f" It replaced the whole notebook, with its outputs. {UNDO}"


def _as_meant(text: str, before: str) -> tuple[str, str]:
    """A file's new text without copied line numbers and with its last newline, and what to say of that."""
    new, note = without_numbers(text, before), ""
    if new != text:
        note = _UNNUMBERED
    elif "\n" in text.strip() and first_number(text) and not LINE_NUMBER.search(before):
        note = " Its lines start with numbers, as in `1|`. If those are read_file's, write it again without them."
    if before.endswith("\n") and new and not new.endswith("\n"):
        if "\n" in new:
            return new + "\n", note
        note += " It no longer ends with a newline."  # a single value may be meant to the byte
    return new, note


@builtin("files", group="editing", blocks={"old": "", "new": ""})
async def edit_file(ctx: AgentContext, path: str, old: str, new: str, replace_all: bool = False) -> str:
    """Replace the text `old`, which must be unique in the file, with `new`."""
    if not old:
        raise CommandError("`old` is empty. Give the text to replace, or use append_file or write_file.")
    if old == new:
        raise NoChange("`old` and `new` are the same, so nothing would change.")
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    before, after, edited = "", "", Replaced("", 0, reindented=False)
    secrets, warning = ctx.secrets, ""

    def substitute(text: str, old: str, new: str) -> str:
        nonlocal edited
        edited = replace(
            text, old, without_numbers(new, text), replace_all, parses=lambda text: not find_fault(path, text)
        )
        return edited.text

    def edit(data: bytes, version: str | None) -> bytes:
        nonlocal before, after, warning
        file = opened = _existing(ctx, path, data, version)
        if isinstance(opened, Notebook) and old not in opened.text and '"' in old and old in opened.file.text:
            file = opened.file  # `old` was copied from the notebook's JSON
        before = file.text
        after = MaskedText(before, secrets).edited(old, new, substitute)
        if before.endswith("\n") and after and not after.endswith("\n") and old.strip() != new.strip():
            after += "\n"
        if file is not opened:
            check_json(after)
        warning = check_placeholders(before, after, secrets.scrub)
        return file.encode(after)

    await ctx.workspace.update(path, edit)
    how = f" in {edited.places} places" * (edited.places > 1) + ", fitting the indentation" * edited.reindented
    note = await _syntax_note(_BROKEN, path, before, after)
    lines = await run_sync(lambda: changed_lines(secrets.scrub(before), secrets.scrub(after)))
    return f"Edited {_named(ctx, path)}{how}.{note} {lines}{warning}"


@builtin("files", group="editing", variant_of="edit_file", needs="python", blocks={"code": "\n"})
async def replace_function(ctx: AgentContext, path: str, code: PythonCode) -> str:
    """Replace a function in a Python file with a correct one, written without its docstring."""
    names: list[str] = []
    secrets, warning = ctx.secrets, ""

    def substitute(text: str) -> str:
        nonlocal names
        text, names = replace_functions(text, LINE_NUMBER.sub("", code) if LINE_NUMBER.match(code) else code)
        return text

    def edit(data: bytes, version: str | None) -> bytes:
        nonlocal warning
        file = _existing(ctx, path, data, version)
        after = MaskedText(file.text, secrets).changed(substitute)
        warning = check_placeholders(file.text, after, secrets.scrub)
        return file.encode(after)

    await ctx.workspace.update(path, edit)
    return f"Replaced {', '.join(names)} in {_named(ctx, path)}.{warning}"


@builtin("files", group="editing", blocks={"text": "\n"})
async def append_file(ctx: AgentContext, path: str, text: str) -> str:
    """Add text to the end of a file."""
    before = after = note = ""

    def append(data: bytes, version: str | None) -> bytes:
        nonlocal before, after, note
        file = open_text(path, data, ctx.secrets.scrub)
        before, added = file.text, MaskedText("", ctx.secrets).added(text)
        if before and added and not before.endswith("\n") and not added.startswith(("\n", "\r\n")):
            if "\n" in before or "\n" in added:
                added, note = "\n" + added, " Its last line had no newline, so one was put before your text."
            else:
                note = " It has no newline, so your text continues its only line."
        return file.encode(after := before + added)

    await ctx.workspace.update(path, append)
    return f"Appended to {_named(ctx, path)}.{note}{await _syntax_note(_UNFINISHED, path, before, after)}"


def _existing(ctx: AgentContext, path: str, data: bytes, version: str | None) -> TextFile | Notebook:
    data = data if version else ctx.workspace.read(path)[0]  # which explains a missing file
    return open_text(path, data, ctx.secrets.scrub)


def _named(ctx: AgentContext, path: str) -> str:
    """The path, and the file that really changed if it is a link."""
    with suppress(OSError):
        if (ctx.workspace.root / path).is_symlink():
            return f"{path}, a link to {ctx.workspace.locate(path)}"
    return path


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
