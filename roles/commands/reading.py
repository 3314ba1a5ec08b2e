"""Reading, listing and searching files."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync
from pathspec import GitIgnoreSpec

from crew.protocols.errors import CommandError
from crew.protocols.ports import AgentContext, Workspace
from crew.protocols.records import Result
from crew.protocols.secrets import Secrets
from crew.roles.command import builtin
from crew.roles.commands.editing.excerpts import around
from crew.roles.files.access import read_text
from crew.roles.files.documents import document_text, is_html, kind_of
from crew.roles.files.masked import secrets_of
from crew.roles.files.text import TooLarge, decode

if TYPE_CHECKING:
    from regex import Pattern

PAGE = 20_000  # characters
MAX_LISTED = 200
MAX_MATCHES = 100  # lines, context included
MAX_CONTEXT = 20
SEARCH_SECONDS = 10.0

_INLINE_BYTES = 256_000  # less work than a hop to a thread is worth
_MAX_COUNTED = 100_000
_MAX_REPEATS = 100_000


@builtin("read", group="reading", short_options=("start_line", "end_line"))
async def read_file(
    ctx: AgentContext,
    path: str,
    start_line: int = 1,
    end_line: int | None = None,
    column: int = 1,
    strip_html: bool = False,
) -> Result:
    """Read a text, PDF, Word or Excel file."""
    workspace = ctx.workspace
    path = workspace.locate(path)
    try:
        data, version = workspace.read(path, _INLINE_BYTES)
    except TooLarge:
        data, version = await run_sync(workspace.read, path)
    kind = kind_of(path, data) or ("html" if strip_html and is_html(path) else "")
    converted = await document_text(kind, data) if kind else None

    def show() -> str:
        text = decode(data).text if converted is None else converted
        return _page(text, max(start_line, 1), end_line, max(column, 1), secrets_of(ctx))

    page = await run_sync(show) if kind or len(data) > _INLINE_BYTES else show()
    return Result(page, seen={path: version})


def _page(text: str, line: int, last: int | None, column: int, secrets: Secrets) -> str:
    """What fits on a page, from a place on. Lines are numbered if there is a `last`; a negative one is the file's."""
    if line == column == 1 and len(text) <= PAGE and not (text and last):
        return text or "[The file is empty.]"
    total = text.count("\n") + (not text.endswith("\n"))
    if line > total:
        raise CommandError(f"The file ends at line {total}.")
    rest = text.split("\n", line - 1)[-1]
    if last:
        if 0 < last < line:
            raise CommandError(f"end_line must be {line} or more: it is a line's number, not a count.")
        count = min(total if last < 0 else last, total, line + PAGE) - line + 1
        rest = "\n".join(f"{number}|{words}" for number, words in enumerate(rest.split("\n", count)[:count], line))
    if column > len(rest.partition("\n")[0]) + 1:
        raise CommandError(f"Line {line} ends before column {column}.")
    page = rest[column - 1 : column + PAGE]

    def shown(size: int) -> str:
        return secrets.excerpt(rest, column - 1, column - 1 + size)

    if len(page) <= PAGE:
        return shown(len(page))
    end = f", end_line={last}" if last else ""
    if whole := page[: page.rfind("\n", 0, PAGE) + 1]:
        following = line + whole.count("\n")
        return f"{shown(len(whole))}[Lines {line}-{following - 1} of {total}. Go on with start_line={following}{end}.]"
    return (
        f"{shown(PAGE)}\n[Part of line {line} of {total}. Go on with start_line={line}{end}, column={column + PAGE}.]"
    )


@builtin("read", group="reading")
async def list_files(ctx: AgentContext, path: str = ".") -> str:
    """List the files in a folder and below."""
    return await run_sync(_listing, ctx.workspace, ctx.workspace.locate(path))


def _listing(workspace: Workspace, folder: str) -> str:
    files = list(islice(workspace.walk(folder), _MAX_COUNTED))
    if len(files) <= MAX_LISTED:
        return "\n".join(files) or "No files."
    start = 0 if folder == "." else len(folder) + 1
    counts = Counter(file[: file.find("/", start) + 1] or file for file in files)
    lines = [f"{name} ({count} files)" for name, count in counts.items() if name.endswith("/")]
    lines += [name for name in counts if not name.endswith("/")]
    cut = f" The first {MAX_LISTED} of {len(lines)} entries are shown." if len(lines) > MAX_LISTED else ""
    return "\n".join([*lines[:MAX_LISTED], f"[Too many files to list.{cut} List a subfolder, or search.]"])


@builtin("read", group="reading")
async def search_files(ctx: AgentContext, pattern: str, path: str = ".", glob: str = "", context: int = 0) -> str:
    """Find the lines that match a regular expression."""
    context = min(max(context, 0), MAX_CONTEXT)
    return await run_sync(_search, ctx.workspace, secrets_of(ctx), pattern, path, glob, context, abandon_on_cancel=True)


def _search(workspace: Workspace, secrets: Secrets, pattern: str, path: str, glob: str, context: int) -> str:
    expression, deadline = _compile(pattern), time.monotonic() + SEARCH_SECONDS
    found: dict[tuple[str, int], str] = {}  # by file and line, as contexts overlap
    notes, shown, total, at_least = [], 0, 0, ""
    try:
        for file in _matching_files(workspace, path, glob):
            try:
                text = secrets.scrub(read_text(workspace, file))  # first, or a pattern could spell out a secret
            except TooLarge:
                notes.append(f"[{file} is too large to search.]")
                continue
            except CommandError:  # binary, or a link that leads outside
                text = ""
            lines: list[str] = []
            for number, excerpt in _matches(expression, text, deadline):
                total += 1
                if len(found) >= MAX_MATCHES:
                    continue
                if context:
                    lines = lines or text.removesuffix("\n").split("\n")
                    for near in range(max(number - context, 1), min(number + context, len(lines)) + 1):
                        found.setdefault((file, near), f"{file}-{near}- {around(lines[near - 1], 0)}")
                found[file, number] = f"{file}:{number}: {excerpt}"
                shown += 1
    except TimeoutError:
        at_least = "at least "
        notes.append(f"[Stopped after {SEARCH_SECONDS:g} seconds. Simplify the pattern, or narrow the path.]")
    if total > shown:
        notes.append(f"[The first {shown} of {at_least}{total} matches. Narrow the pattern, path or glob.]")
    return "\n".join([*found.values(), *notes[-5:]]) or "No matches."


def _matching_files(workspace: Workspace, path: str, glob: str) -> Iterator[str]:
    """The files below a path that match a glob, which may start there or at the top, and may hold one `{a,b}`."""
    files = workspace.walk(path)
    if not (glob := glob.strip().removeprefix("./")):
        return files
    choice = re.fullmatch(r"([^{]*)\{([^}]*)\}(.*)", glob)
    globs = [choice[1] + option.strip() + choice[3] for option in choice[2].split(",")] if choice else [glob]
    try:
        spec = GitIgnoreSpec.from_lines(each.removeprefix("!") for each in globs)
    except (ValueError, re.error):
        raise CommandError(f"{glob} is not a valid glob. Give one like *.py.") from None
    folder, excluding = f"{workspace.locate(path)}/", glob.startswith("!")
    return (file for file in files if any(map(spec.match_file, {file, file.removeprefix(folder)})) != excluding)


def _compile(pattern: str) -> "Pattern[str]":
    import regex  # unlike `re`, it can time out, and lets other threads run

    # Counted repeats are unrolled in memory, before any timeout applies.
    if math.prod(int(count) or 1 for count in re.findall(r"\{(\d{1,12})", pattern)) <= _MAX_REPEATS:
        with suppress(regex.error, RecursionError):
            return regex.compile(pattern, regex.MULTILINE)
    return regex.compile(regex.escape(pattern))


def _matches(expression: "Pattern[str]", text: str, deadline: float) -> Iterator[tuple[int, str]]:
    """Each matching line with its number. Of a long line, the part around the match."""
    position, line = 0, 1
    while (seconds := deadline - time.monotonic()) > 0:
        match = position < len(text) and expression.search(text, position, concurrent=True, timeout=seconds)
        if not match:
            return
        start = text.rfind("\n", 0, match.start()) + 1
        if start == len(text):
            return
        end = text.find("\n", match.start()) % (len(text) + 1)  # not found is the end of the text
        line += text.count("\n", position, start)
        yield line, around(text[start:end], match.start() - start)
        position, line = end + 1, line + 1
    raise TimeoutError
