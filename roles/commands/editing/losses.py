"""Notices when a change would lose text that its author did not mean to lose, and refuses it or says so."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from crew.protocols.errors import CommandError
from crew.protocols.patterns import compile_later
from crew.protocols.secrets import MASK
from crew.protocols.text import clip, one_line

MAX_QUOTED = 2_000  # characters of the lost lines

UNDO = "The user can get the file as it was before this run from `crew diff` or `crew undo`."

_READ_NOTE = compile_later(
    r"\[… [\d,]+ characters not shown: start_line=|\[(?:Lines \d+-\d+|Part of line \d+) of \d+\. Go on with"
)
# A comment in any syntax, or an aside in prose. Only the commonest marks count after code on the same line.
_COMMENT = compile_later(
    r"""^(?:[#/;%'"!*(\[{<_…]|--|\.\.(?!\.[\w.]+(?:[,(\[]|$))|::|(?i:@?rem)\b).*"""  # but not `...spread,`
    r"|(?:\s#|\s//|/\*|<!--|\s--|\s\.\.\. \w).*"
)
_ELLIPSIS = compile_later(r"\.\.\.|…")
_LEADING_ELLIPSIS = compile_later(r"[#/;%*<!{(-]+ ?[(\[]?(?:\.\.\.|…)(?!\w+[,)}])")
_HINT = compile_later(
    r"\b(?:unchanged|unmodified|untouched|omitted|truncated|elided|snip|brevity|no changes?|as before|as is|the same"
    r"|same as|rest of|remainder|remaining|existing|previous|original|everything else|unverändert|inchangée?s?"
    r"|sin cambios|inalterado|invariato|ongewijzigd|без изменений)\b|不变|不變|省略|其余|変更なし|생략",
    re.IGNORECASE,
)
# A comment with a hint and only these words besides can be nothing but a placeholder.
_FILLER = compile_later(
    r"(?:the|of|all|and|is|are|as|for|rest|other|keep|kept|left|stays?|remains?|go(?:es)?|here|above|below|same|rem"
    r"|file|code|function|method|class(?:es)?|body|content|implementation|logic|line|import|test|section|document"
    r"|config|setting|style|rule|entries|row|text|script|module)s?",
    re.IGNORECASE,
)


def check_placeholders(before: str, after: str, scrub: Callable[[str], str]) -> str:
    """Refuse a change in which a note such as "rest unchanged" takes the place of text. If in doubt, give a warning."""
    if not before:
        return ""
    lost, added = _missing(before, after), _missing(after, before)
    if lost and len(_READ_NOTE.findall(after)) > len(_READ_NOTE.findall(before)):
        raise CommandError(
            "Nothing was written: the text holds read_file's note on a part that it did not show, "
            "and that part would be lost. Use edit_file on the text that you want to change."
        )
    comments = [found[0].strip() for line in added if (found := _COMMENT.search(line.strip()[:300]))]
    suspects = [comment for comment in comments if _HINT.search(comment) or _ELLIPSIS.search(comment)]
    sure = next(filter(_is_placeholder, suspects), None)
    fewer = len(lost) - (len(added) - len(suspects))
    if not lost or not suspects or (fewer < 1 and not sure):
        return ""
    if sure and fewer > 1:
        raise CommandError(
            f"Nothing was written: `{one_line(scrub(sure))}` would take the place of {len(lost)} lines. Give the text "
            "in full, or use edit_file on the part that changes. To remove those lines, leave that comment out."
        )
    gone = _quoted(lost, before, scrub)
    return f"\nIf `{one_line(scrub(sure or suspects[0]))}` stands for text that should stay, put that back. {gone}"


def unread_note(before: str, after: str, parts: Sequence[tuple[int, int]], scrub: Callable[[str], str]) -> str:
    """What a write removed among the lines that its author had not read. `parts` are the ranges that it had."""
    lines = before.removesuffix("\n").split("\n")
    unread = list(lines)
    for first, last in parts:
        unread[max(first - 1, 0) : last] = [""] * len(unread[max(first - 1, 0) : last])
    if not (lost := _missing("\n".join(unread), after)):
        return ""
    how = "read only in part" if parts else "not read"
    return f"\nIt replaced a file of {len(lines):,} lines that you had {how}. {_quoted(lost, before, scrub)}"


def _is_placeholder(comment: str) -> bool:
    if _LEADING_ELLIPSIS.match(comment) or (comment.startswith(("... ", "…")) and _HINT.search(comment)):
        return True
    return bool(_HINT.search(comment)) and all(map(_FILLER.fullmatch, re.findall(r"\w+", _HINT.sub(" ", comment))))


def _missing(text: str, other: str) -> list[str]:
    """The lines of a text that the other lacks, whatever their order and indentation."""
    there, missing = Counter(map(str.strip, other.split("\n"))), []
    for line in text.split("\n"):
        if bare := line.strip():
            there[bare] -= 1
            if there[bare] < 0:
                missing.append(line)
    return missing


def _quoted(lost: list[str], before: str, scrub: Callable[[str], str]) -> str:
    shown = set(scrub(before).split("\n"))  # one line of a longer secret cannot be recognised by itself
    text = clip("\n".join(line if line in shown else MASK for line in scrub("\n".join(lost)).split("\n")), MAX_QUOTED)
    return f"{UNDO} Write back any of these lines that should stay ({len(lost):,} gone):\n{text}"
