"""Reads what a server's error says about its limits: how long to wait, what is spent, and what would fit."""

import re

from crew.protocols.patterns import compile_later

_MINUTE = compile_later(r"per.?(?:min|sec)|/ ?min(?:ute)?\b|\b[io]?[tr]pm\b")
_DAY = compile_later(r"per.?(?:day|month)|\b[tr]pd\b")
_PERIOD = compile_later(r"daily|weekly|monthly|usage limit")
_CREDIT = compile_later(
    r"insufficient.(?:quota|balance|credits|funds)|credit balance|credits are depleted|billing.(?:hard.limit|error)"
    r"|spend(?:ing)? (?:limit|cap)|api usage limits"
)
_PASSING = compile_later(r"minute|rate limit|resource.(?:has been )?exhausted")
_WAIT = compile_later(r"(?:(?:retry|try again) (?:in|after) |retrydelay\W+)((?:\d+(?:\.\d+)? ?(?:ms|[hms]))+)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_ALLOWANCE = compile_later(r"limit:? (\d[\d,]*), requested:? ~?(\d[\d,]*)")  # a limit that passes has "used" between
_AFFORDABLE = compile_later(r"can only afford (\d+)")
_OUTPUT_LIMIT = compile_later(r"max_?(?:completion_|output_?)?tokens")
_MOST_OUTPUT = compile_later(
    r"(?:> (?=\d+, which is the maximum)|supports at most |range of max_tokens is \[\d+, ?|maximum output tokens \("
    r"|tokens\W{1,3}must be less than or equal to \W?|expected a value <= )(\d+)"
)


def stated_wait(text: str) -> float:
    """In seconds, from words such as "try again in 1m2.5s". Zero if there are none."""
    parts = re.findall(r"([\d.]+) ?(ms|[hms])", found[1]) if (found := _WAIT.search(text)) else []
    return float(sum(float(amount) * _SECONDS[unit] for amount, unit in parts))


def is_spent(status: int, text: str, wait: float) -> bool:
    """Whether credit, or a quota for a day or more, has run out. Many servers call a minute's limit a quota too."""
    limited = status in (403, 413, 429)
    if status == 402 or (limited and _DAY.search(text)):  # Gemini names a wait of seconds even then
        return True
    if _MINUTE.search(text):
        return False
    if _CREDIT.search(text) or (limited and _PERIOD.search(text)):
        return True
    return limited and "quota" in text and not wait and not _PASSING.search(text)


def allowance(text: str) -> tuple[int, int] | None:
    """A minute's tokens, and by how many this one request exceeds them. Waiting cannot mend that."""
    if not (_MINUTE.search(text) and (found := _ALLOWANCE.search(text))):
        return None
    limit, requested = (int(number.replace(",", "")) for number in found.groups())
    return (limit, requested - limit) if requested > limit else None


def affordable_output(text: str) -> int | None:
    """The output limit that OpenRouter says the remaining credit covers."""
    return int(found[1]) if (found := _AFFORDABLE.search(text)) else None


def most_output(text: str) -> int | None:
    """The model's largest output limit, from the refusal of a larger one."""
    return int(found[1]) if _OUTPUT_LIMIT.search(text) and (found := _MOST_OUTPUT.search(text)) else None
