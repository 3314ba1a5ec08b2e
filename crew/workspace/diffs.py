"""The difference between two versions of a file, for a person or the critic."""

import io
import stat

from crew.memory.versions import Content, Versions
from crew.protocols.errors import CommandError
from crew.roles.files.text import decode
from crew.workspace.line_diff import CONTEXT, MAX_DIFF_BYTES, unified_diff


def diff_file(versions: Versions, path: str, before: str | None, after: str | None, context: int = CONTEXT) -> str:
    """A unified diff, or one line where that would say nothing. Empty if nothing changed."""
    if before == after:
        return ""
    verb = "created" if before is None else "deleted" if after is None else "changed"
    if versions.is_ignored(path):  # it may hold secrets, and no agent need have read it
        return f"Ignored file {path} {verb}\n"
    old, new = (versions.get(version) if version else Content(b"", 0) for version in (before, after))
    if old is None or new is None or max(len(old.data), len(new.data)) > MAX_DIFF_BYTES:
        return f"Large file {path} {verb}\n"
    mode = ""
    if before and after and old.mode != new.mode:
        mode = f"Mode of {path} changed from {stat.filemode(old.mode)} to {stat.filemode(new.mode)}\n"
    try:
        names = f"a/{path}" if before else "/dev/null", f"b/{path}" if after else "/dev/null"
        diff = unified_diff(_lines(old), _lines(new), *names, context)
    except CommandError:
        return mode if old.data == new.data else f"Binary file {path} {verb}\n"
    if diff or mode:
        return mode + diff
    return f"Line ends or encoding of {path} changed\n" if before and after else f"Empty file {path} {verb}\n"


def _lines(content: Content) -> list[str]:
    text = decode(content.data).text
    return [f"link to {text}\n"] if content.is_link else io.StringIO(text).readlines()
