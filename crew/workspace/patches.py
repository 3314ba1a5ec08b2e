"""A change to a file as a patch that `git apply` takes."""

import base64
import hashlib
import io
import os
import stat
import string
import zlib
from contextlib import suppress

from crew.memory.versions import Content, Versions
from crew.workspace.line_diff import MAX_DIFF_BYTES, unified_diff

_LENGTHS = string.ascii_uppercase + string.ascii_lowercase  # how git spells the 1 to 52 bytes in a line of base 85


def patch_file(versions: Versions, path: str, before: str | None, after: str | None) -> str:
    """Empty if nothing changed. What a patch cannot hold is told in a line that starts with `#`, which git skips."""
    if before == after:
        return ""
    old, new = (versions.get(version) if version else None for version in (before, after))
    verb = "created" if before is None else "deleted" if after is None else "changed"
    if (before and not old) or (after and not new):
        return f"# Large file {_quoted(path)} {verb}\n"
    if ".git" in path.lower().split("/"):
        return f"# Git's own file {_quoted(path)} {verb}\n"
    if old and new and old.is_link != new.is_link:
        return _patch(path, old, None) + _patch(path, None, new)
    if old and new and (old.data, _mode(old)) == (new.data, _mode(new)):
        return f"# Mode of {_quoted(path)} changed from {stat.filemode(old.mode)} to {stat.filemode(new.mode)}\n"
    return _patch(path, old, new)


def _patch(path: str, old: Content | None, new: Content | None) -> str:
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    head, same_mode = f"diff --git {a} {b}\n", ""
    if old and new and _mode(old) == _mode(new):
        same_mode = f" {_mode(old)}"
    elif old and new:
        head += f"old mode {_mode(old)}\nnew mode {_mode(new)}\n"
    elif only := old or new:
        head += f"{'deleted' if old else 'new'} file mode {_mode(only)}\n"
    if old and new and old.data == new.data:
        return head
    head += f"index {_blob_id(old)}..{_blob_id(new)}{same_mode}\n"
    old_data, new_data = (content.data if content else b"" for content in (old, new))
    old_lines, new_lines = _lines(old_data), _lines(new_data)
    if old_lines is None or new_lines is None:
        return f"{head}GIT binary patch\n{_literal(new_data)}{_literal(old_data)}"
    end = "\t" if " " in path else ""
    names = a + end if old else "/dev/null", b + end if new else "/dev/null"
    return head + unified_diff(old_lines, new_lines, *names)


def _mode(content: Content) -> str:
    return "120000" if content.is_link else "100755" if content.mode & stat.S_IXUSR else "100644"


def _blob_id(content: Content | None) -> str:
    if content is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0" % len(content.data) + content.data, usedforsecurity=False).hexdigest()


def _lines(data: bytes) -> list[str] | None:
    """None unless the lines give back exactly these bytes in UTF-8."""
    if len(data) <= MAX_DIFF_BYTES and b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return io.StringIO(data.decode(), newline="\n").readlines()
    return None


def _literal(data: bytes) -> str:
    packed = zlib.compress(data)
    pieces = (packed[start : start + 52] for start in range(0, len(packed), 52))
    lines = (f"{_LENGTHS[len(piece) - 1]}{base64.b85encode(piece, pad=True).decode()}\n" for piece in pieces)
    return f"literal {len(data)}\n{''.join(lines)}\n"


def _quoted(path: str) -> str:
    if path.isprintable() and '"' not in path and "\\" not in path:
        return path
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(path))
    return f'"{"".join(escaped)}"'
