"""Reading, listing and searching files."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync

from crew.protocols.errors import CommandError
from crew.protocols.ports import AgentContext, Workspace
from crew.protocols.records import Result
from crew.protocols.secrets import Secrets
from crew.roles.command import builtin
from crew.roles.commands.editing.excerpts import around
from crew.roles.files.documents import document_text, is_html, kind_of
from crew.roles.files.images import is_image, require_small
from crew.roles.files.long_lines import shorten
from crew.roles.files.names import appearance
from crew.roles.files.notebooks import open_text
from crew.roles.files.text import TooLarge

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
_MAX_NAMED = 5  # of the files that a search passed over for one reason
_SOME = (0, 0)  # as a `Result.part`: not whole lines


class _Page(NamedTuple):
    text: str
    part: tuple[int, int] | None = None  # as in `Result`


@builtin("read", group="reading", short_options=("start_line", "end_line"))
async def read_file(
    ctx: AgentContext,
    path: str,
    start_line: int = 1,
    end_line: int | None = None,
    column: int = 1,
    strip_html: bool = False,
) -> Result:
    """Read a text, image, PDF, Word or Excel file."""
    workspace = ctx.workspace
    path = workspace.locate(path)
    try:
        data, version = workspace.read(path, _INLINE_BYTES)
    except TooLarge:
        data, version = await run_sync(workspace.read, path)
    if is_image(data):
        return Result(f"{path} is an image.", seen={path: version}, images=(require_small(data),))
    kind = kind_of(path, data) or ("html" if strip_html and is_html(path) else "")
    converted = await document_text(kind, data) if kind else None

    def show() -> _Page:
        secrets = ctx.secrets
        text = open_text(path, data, secrets.scrub).text if converted is None else converted
        return _page(text, max(start_line, 1), end_line, max(column, 1), secrets)

    page = await run_sync(show) if kind or len(data) > _INLINE_BYTES else show()
    return Result(page.text, seen={path: version}, part=_SOME if kind == "html" else page.part)


def _page(text: str, line: int, last: int | None, column: int, secrets: Secrets) -> _Page:
    """What fits on a page, from a place on. Lines are numbered if there is a `last`; a negative one is the file's."""
    if line == column == 1 and len(text) <= PAGE and not (text and last) and ";base64," not in text:
        return _Page(text or "[The file is empty.]")
    total = text.count("\n") + (not text.endswith("\n"))
    if line > total:
        raise CommandError(f"The file ends at line {total}.")
    rest, final = text.split("\n", line - 1)[-1], total
    if last:
        if 0 < last < line:
            raise CommandError(f"end_line must be {line} or more: it is a line's number, not a count.")
        final = min(total if last < 0 else last, total, line + PAGE)
        rest = "\n".join(rest.split("\n", final - line + 1)[: final - line + 1])
    full, rest = rest, shorten(rest, line, PAGE, secrets, whole_first=column > 1)
    complete = column == 1 and rest == full
    if last:
        rest = "\n".join(f"{number}|{words}" for number, words in enumerate(rest.split("\n"), line))
    if column > len(rest.partition("\n")[0]) + 1:
        raise CommandError(f"Line {line} ends before column {column}.")
    page = rest[column - 1 : column + PAGE]

    def shown(size: int) -> str:
        return secrets.excerpt(rest, column - 1, column - 1 + size)

    if len(page) <= PAGE:
        part = None if (line, final) == (1, total) else (line, final)
        return _Page(shown(len(page)), part if complete else _SOME)
    end = f", end_line={last}" if last else ""
    if whole := page[: page.rfind("\n", 0, PAGE) + 1]:
        following = line + whole.count("\n")
        note = f"[Lines {line}-{following - 1} of {total}. Go on with start_line={following}{end}.]"
        return _Page(shown(len(whole)) + note, (line, following - 1) if complete else _SOME)
    note = f"[Part of line {line} of {total}. Go on with start_line={line}{end}, column={column + PAGE}.]"
    return _Page(f"{shown(PAGE)}\n{note}", _SOME)


@builtin("read", group="reading")
async def list_files(ctx: AgentContext, path: str = ".") -> str:
    """List the files in a folder and below."""
    return await run_sync(_listing, ctx.workspace, ctx.workspace.locate(path))


def _listing(workspace: Workspace, folder: str) -> str:
    files = []
    for file in islice(workspace.walk(folder), _MAX_COUNTED):
        check_cancelled()
        files.append(file)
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
    return await run_sync(_search, ctx.workspace, ctx.secrets, pattern, path, glob, context, abandon_on_cancel=True)


def _search(workspace: Workspace, secrets: Secrets, pattern: str, path: str, glob: str, context: int) -> str:
    expression, deadline = _compile(pattern), time.monotonic() + SEARCH_SECONDS
    found: dict[tuple[str, int], str] = {}  # by file and line, as contexts overlap
    notes, shown, total, at_least = [], 0, 0, ""
    passed_over: dict[str, list[str]] = {}  # by reason
    if context > MAX_CONTEXT:
        notes.append(f"[context is {MAX_CONTEXT} at most. read_file shows more.]")
    context = min(max(context, 0), MAX_CONTEXT)
    try:
        for file in _matching_files(workspace, path, glob):
            text, reason = _searchable(workspace, file, secrets)
            if reason:
                passed_over.setdefault(reason, []).append(file)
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
    for reason, files in passed_over.items():
        more = f" and {len(files) - _MAX_NAMED:,} more" * (len(files) > _MAX_NAMED)
        notes.append(f"[Not searched, {reason}: {', '.join(files[:_MAX_NAMED])}{more}.]")
    return "\n".join([*(found.values() or ["No matches."] * (not at_least)), *notes])


def _searchable(workspace: Workspace, file: str, secrets: Secrets) -> tuple[str, str]:
    """A file's text, or else the reason why it is passed over."""
    try:
        data, _ = workspace.read(file)
    except TooLarge:
        return "", "too large"
    except CommandError:
        return "", "unreadable"
    if kind_of(file, data):
        return "", "documents that read_file can read"
    try:
        # Masked first, or a pattern could spell out a secret.
        return secrets.scrub(open_text(file, data, secrets.scrub).text), ""
    except CommandError:
        return "", "binary"


def _matching_files(workspace: Workspace, path: str, glob: str) -> Iterator[str]:
    """The files below a path that match a glob, which may start there or at the top, and may hold one `{a,b}`."""
    files = workspace.walk(path)
    if not (glob := appearance(glob).strip().removeprefix("./")):
        return files
    from pathspec import GitIgnoreSpec

    choice = re.fullmatch(r"([^{]*)\{([^}]*)\}(.*)", glob)
    globs = [choice[1] + option.strip() + choice[3] for option in choice[2].split(",")] if choice else [glob]
    try:
        spec = GitIgnoreSpec.from_lines(each.removeprefix("!") for each in globs)
    except (ValueError, re.error):
        raise CommandError(f"{glob} is not a valid glob. Give one like *.py.") from None
    folder, excluding = f"{workspace.locate(path)}/", glob.startswith("!")

    def matches(file: str) -> bool:
        return any(spec.match_file(appearance(name)) for name in {file, file.removeprefix(folder)})

    return (file for file in files if matches(file) != excluding)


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
