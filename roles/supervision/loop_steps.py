"""How the loop guard reads a step: what is noise, what is a failure, and what is worded alike."""

import re
import string
import zlib
from enum import IntEnum
from typing import Any, NamedTuple

from crew.protocols.patterns import compile_later
from crew.protocols.records import Step

TALK = ("send_message", "ask", "wait", "message")
EDGE = 400  # characters read closely at each end of a text; the rest is only hashed
OPENING = 100  # characters in which a result says that it failed
CONFIRMATION = 150  # characters in which a result may say no more than that the work was done

_TIME = compile_later(
    r"""\d(?:
        [\d.]{0,20}+\ ?(?:[mµun]?s|secs?|(?:milli)?seconds?|m[\d.]+s)\b(?!\ left|\ remaining)  # a duration
      | \d?:\d\d:\d\d(?:[.,]\d+)?  # a time of day
      | (?<=\b1)[6-9]\d{8}(?:\d{3}|\d{9}|\.\d+)?\b  # a Unix time
    )""",
    re.VERBOSE,
)
_ID = compile_later(
    r"\b(?:0x[\da-f]{6,}|[\da-f]{8}-[\da-f-]{27}|(?=\d*+[a-f])[\da-f]{8,}\b|tmp\w{8}\b|pytest-\d+"
    r"|(?:pid|(?:request|trace)[ _-]?id)\W{1,4}[\w-]+)"
)
# Looking for these is far quicker than a search. Every ASCII match has one, once its digits are zeros and, in a
# time, its points are gone and the first letter of its unit is an s.
_ID_LETTERS = bytes.maketrans(b"123456789abcdef", b"0" * 15)
_ID_SIGNS = [sign.translate(_ID_LETTERS) for sign in b"00000000 0x000000 tmp pytest- pid request trace".split()]
_TIME_LETTERS = bytes.maketrans(b"123456789mun", b"000000000sss")
_TIME_SIGNS = [b"0s", b"0 s", b"0:00:00", b"0000000000"]
_EXIT = re.compile(r"\bexit(?:ed)?(?: with)?(?: code| status)?:? -?[1-9]\d*")
_ERROR = re.compile(
    r"(?:error|exception):|^\W*(?:error|fatal|fail)|\b(?:traceback|(?<!\b0 )failed|denied|invalid|cannot|could not"
    r"|unable to|no such|not found|syntax error|timed out)"
)
_NOTHING = re.compile(r"\bno(?:thing)?(?: \w+)? (?:result|match|hit|found)|^\W*(?:0|none|null|\[\])\W*$")
_SILENCE = frozenset(("error", "no", "output"))
_NO_DIGITS = str.maketrans("", "", "0123456789")
_NO_MARKS = str.maketrans(string.punctuation, " " * len(string.punctuation))  # faster than `_WORD`
_WORD = re.compile(r"[^\W_]+")
_PUNCTUATION = re.compile(r"(?:[^\w\s]|_)+")
_FILLER = frozenset(
    _WORD.findall(
        "a an and are as at be by for from i in is it its me my of on or our s so that the this to was we with you your"
    )
)


class ResultKind(IntEnum):
    """What a result amounts to, from best to worst."""

    BRIEF = 0  # perhaps just a confirmation, which proves little by staying the same
    ANSWER = 1  # content, or word that nothing was found
    COMPLAINT = 2  # it reads like an error
    FAILURE = 3  # it is marked as one


class Fingerprint(NamedTuple):
    """What the loop guard remembers of a step."""

    tool: str
    call: int  # a hash of the command and its arguments
    answer: int  # a hash of the result
    wording: str  # the first words of the arguments, and in talk of the answer too
    gist: str  # the words at both ends of the result, less those that echo the arguments
    kind: ResultKind

    @classmethod
    def of(cls, step: Step, failed: bool) -> "Fingerprint":
        call = "" if step.tool == "reply" else flat(step.args)
        text = step.result.strip()
        head, middle, tail = normalized(text[:EDGE]), text[EDGE:-EDGE].lower(), normalized(text[EDGE:][-EDGE:])
        ends = head[:OPENING], (head + tail)[OPENING:][-OPENING:]
        kind = _classify(step, failed, *ends)
        # A long log is too costly to clean of timings, and its ends say what failed.
        if middle and kind == ResultKind.FAILURE:
            head, middle, tail = head[: EDGE // 2], "", tail[-EDGE // 2 :]
        wording = phrase(f"{call[:EDGE]} {head if step.tool in TALK else ''}")
        echo = vocabulary(wording) | _FILLER
        gist = [word for word in dict.fromkeys(f"{head} {tail}".translate(_NO_MARKS).split()) if word not in echo]
        hashes = digest(f"{step.tool} {call}"), digest(head + middle + tail)
        return cls(step.tool, *hashes, wording, " ".join(gist), kind)


def _classify(step: Step, failed: bool, opening: str, ending: str) -> ResultKind:
    if failed or step.exit_code or _EXIT.match(opening) or _EXIT.search((opening + ending)[-25:]):
        silent = set(words(_EXIT.sub("", opening))) <= _SILENCE  # grep and test exit with 1 to say "no"
        return ResultKind.ANSWER if silent else ResultKind.FAILURE
    for value in step.args.values() if isinstance(step.args, dict) else ():
        if isinstance(value, str) and 3 < len(value) < OPENING:  # writing "invalid.json" is no failure
            opening = opening.replace(value.lower(), "")
    if _ERROR.search(opening):
        return ResultKind.COMPLAINT
    return ResultKind.ANSWER if len(step.result) >= CONFIRMATION or _NOTHING.search(opening) else ResultKind.BRIEF


def flat(value: Any) -> str:
    """The values of a call's arguments as one text, whatever the order of their names."""
    if isinstance(value, dict):
        return " ".join(flat(value[name]) for name in sorted(value))
    if isinstance(value, list | tuple):
        return " ".join(map(flat, value))
    return "" if value is None else str(value)


def digest(text: str) -> int:
    """A hash that, unlike `hash`, is the same in every process."""
    return len(text) << 32 | zlib.crc32(text.encode(errors="replace"))


def normalized(text: str) -> str:
    """A text in lower case, without the timings and ids that change from one try to the next."""
    text = text.lower()
    if not text.isascii():
        return _TIME.sub("#", _ID.sub("#", text))
    plain = text.encode()
    if any(map(plain.translate(_ID_LETTERS).__contains__, _ID_SIGNS)):
        text = _ID.sub("#", text)
    if any(map(plain.translate(_TIME_LETTERS, b".").__contains__, _TIME_SIGNS)):
        text = _TIME.sub("#", text)
    return text


def words(text: str) -> list[str]:
    """The words and numbers that carry a text's meaning."""
    return [word for word in _WORD.findall(text.lower()) if word not in _FILLER]


def phrase(text: str) -> str:
    """A text's words, with those of one name or path kept together."""
    return " ".join(_PUNCTUATION.sub("-", text.lower()).replace("- ", " ").replace(" -", " ").split())


def vocabulary(wording: str) -> set[str]:
    return set(wording.replace("-", " ").split()) - _FILLER


def alike(one: str, other: str) -> bool:
    """Whether half of the shorter wording's words are in the longer one."""
    first, second = vocabulary(one), vocabulary(other)
    return 2 * len(first & second) >= max(min(len(first), len(second)), 1)


def renumbered(one: str, other: str) -> bool:
    """Whether two wordings differ, and in their numbers alone."""
    return one != other and one.translate(_NO_DIGITS) == other.translate(_NO_DIGITS)


def next_item(one: str, other: str) -> bool:
    """Whether two wordings are the same call for two items: only their numbers, or a single name, differ."""
    first, second = one.split(), other.split()
    renamed = len(first) == len(second) and len({(a, b) for a, b in zip(first, second, strict=True) if a != b}) == 1
    return renamed or renumbered(one, other)


def is_sentence(args: Any) -> bool:
    """Whether a call is one request in plain words, like a search, and so is unlikely to change anything."""
    parts = flat(args)[:EDGE].split()
    plain = sum(part.strip(".,:?!'\"()").isalnum() for part in parts)
    return (not isinstance(args, dict) or len(args) == 1) and len(parts) > 1 and plain >= 0.8 * len(parts)
