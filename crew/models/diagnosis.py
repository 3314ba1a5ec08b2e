"""Classifies a server's error as a `Fault`, which decides whether it is retried, and says how to fix it."""

import contextlib
import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import unquote, urlsplit

from crew.models import limits
from crew.models.endpoint import OUTPUT_TOKENS, Endpoint
from crew.models.loose_json import encode, well_formed
from crew.models.provider import Exhausted, Fatal, Fault, Overflow, Refused, Transient
from crew.protocols.conversation import Request
from crew.protocols.patterns import compile_later
from crew.protocols.records import Cost
from crew.protocols.text import one_line

_OVERFLOW = compile_later(
    r"context.length.exceeded|exceed.context.size|maximum (?:context|prompt|model) length|(?:prompt|input) is too long"
    r"|exceeds? (?:the )?(?:\S+ ){0,3}context|context (?:length|window|size) (?:of only|has been exceeded|exceed)"
    r"|input token count.{0,40}exceeds|reduce the length of|`inputs` tokens|request too large|context.?overflow"
)
_WINDOW = compile_later(
    r"(?:n_ctx\W+|context (?:length|window|size|limit)(?: is| of)?(?: only)? \(?|(?:prompt|model) length (?:is|of) "
    r"|tokens > |\+ \d+ > |tokens allowed \(?|must be <= |\blimit |model with )(\d[\d,]{2,})"
)
_KEY = compile_later(r"(?:invalid|incorrect|missing|no).(?:x.)?api.key|api.key (?:is )?(?:not valid|invalid|expired)")
_FILTER = compile_later(
    r"content.?filter|content (?:management )?policy|policy.violation|bio_policy|invalid_prompt|flagged"
)
_NO_TOOLS = compile_later(r"not support (?:tool|function)|enable-auto-tool-choice|--jinja|that support tool use")
_NO_MODEL = compile_later(r"model.not.found|(?:unknown|invalid|not a valid) model|model.{0,80}(?:not found|not exist)")


class ServerError(Exception):
    """An error as the server gave it: in an HTTP status, or inside a 200."""

    def __init__(self, body: Any, status: int = 200, retry_after: float = 0, usage: Cost | None = None) -> None:
        error = body[0] if isinstance(body, list) and body else body
        error = (error.get("error") or error) if isinstance(error, dict) else error
        fields = error if isinstance(error, dict) else {"message": error}
        message = fields.get("message") or fields.get("detail") or error or ""
        code = str(fields.get("code"))
        self.status = int(code) if status == 200 and re.fullmatch(r"[45]\d\d", code) else status
        self.message: str = well_formed(message) if isinstance(message, str) else encode(message).decode()
        self.text = f"{self.message[:4000]} {encode(error)[:8000].decode(errors='ignore')}".lower()  # codes included
        self.retry_after = retry_after
        self.usage = usage


def diagnose(error: ServerError, endpoint: Endpoint, untried: bool, asked: int = 0) -> Fault:
    """`untried` means that no request has succeeded yet, so a rejected one is blamed on the settings.

    `asked` is the request's output limit.
    """
    status, text, usage = error.status, error.text, error.usage
    message = "" if error.message.lstrip().startswith("<") else redact(error.message, endpoint)
    detail = ": ".join(filter(None, [f"HTTP {status}" if status != 200 else "", message]))

    def explain(cause: str, advice: str) -> str:
        return f"{label(endpoint)} {cause}{f' ({detail})' if detail else ''}. {advice}"

    wait = error.retry_after or limits.stated_wait(text)
    if limits.is_spent(status, text, wait):
        advice = "Add credit, raise the quota or wait until it is renewed."
        return Exhausted(explain("has no quota left", advice), usage, most_output=limits.affordable_output(text))
    if over := limits.allowance(text):
        cause = f"allows {over[0]:,} tokens a minute, fewer than one request takes"
        return Exhausted(
            explain(cause, "Raise that limit with the provider."), usage, allowance=over[0], excess=over[1]
        )
    if status == 429 or "rate_limit" in text:  # before overflows, as some advise a shorter prompt
        return Transient(explain("is rate limited", "Set `rpm` or `tpm` to stay under it."), usage, wait, shared=True)
    if most := limits.most_output(text):
        cause = f"writes at most {most:,} tokens"
        return Exhausted(explain(cause, "Lower `max_output_tokens`."), usage, most_output=most, lasting=True)
    if status == 413 or _OVERFLOW.search(text):
        stated = _WINDOW.search(text)
        window = int(stated[1].replace(",", "")) if stated else None
        return Overflow(explain("cannot take so long a prompt", "Set `context_tokens` to its limit."), usage, window)
    if status < 500 and _FILTER.search(text):
        return Refused(explain("was stopped by a content filter", "Reword the task, or use another model."), usage)
    if status in (401, 403) or _KEY.search(text):
        variable = endpoint.spec.api_key_env or "OPENAI_API_KEY"
        advice = (
            f"Check the key in {variable}." if endpoint.key else "None was sent: name its variable in `api_key_env`."
        )
        return Fatal(explain("refused the key", advice), usage)
    if _NO_TOOLS.search(text):
        return Fatal(explain("has no tool calling", "Set `tool_calls: json` on the model."), usage)
    if 300 <= status < 400:
        return Fatal(explain("redirects elsewhere", "Set `base_url` to the final address."), usage)
    if status in (404, 405, 410) or (status < 500 and _NO_MODEL.search(text)):
        return Fatal(explain("was not found", "Check `name`, `api` and `base_url`, which often ends in /v1."), usage)
    if status in (200, 408, 409, 423, 424, 425, 498, 499) or status >= 500 or "tool_use_failed" in text:
        cause = "is overloaded" if status == 529 or "overloaded" in text else "failed"
        return Transient(explain(cause, "Try again later, or set a `fallback`."), usage, wait)
    about_limit = re.search(r"max_(?:completion_|output_|new_)?tokens", text)
    if untried or status == 407 or about_limit or re.search(r"unsupported.(?:param|value)", text):
        refused = explain("refused the request", "Check its `params`, `max_output_tokens` and `api`.")
        if about_limit and asked > OUTPUT_TOKENS and not endpoint.spec.max_output_tokens:  # Crew itself raised it
            return Exhausted(refused, usage, most_output=OUTPUT_TOKENS, lasting=True)
        return Fatal(refused, usage)
    return Refused(explain("refused this conversation", "Try the task again, or on another model."), usage)


def truncation(request: Request, size: int, usage: Cost, endpoint: Endpoint) -> Fault | None:
    """Detect a server that silently cut the prompt, as Ollama does: it reports too few input tokens."""
    counted = usage.input_tokens
    if not 1024 <= counted <= 33_000 or size < counted * 6:
        return None
    window = 1 << (counted - 1).bit_length()
    text = " ".join([request.system, *(turn if isinstance(turn, str) else turn.text for turn in request.turns)])
    words = text.split()  # each is at least one token
    # Ollama cuts to its window, or to half of it and two tokens.
    full = (window - counted <= 1 or counted == window // 2 + 2) and sum(map(len, words)) > counted * 5
    if not full and len(words) < counted * 1.2:
        return None
    message = (
        f"{label(endpoint)} read only {counted} tokens of a longer prompt. Raise the server's context length "
        "(for Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx), and set `context_tokens` to match."
    )
    return Overflow(message, usage, window) if endpoint.context_tokens <= window else Fatal(message, usage)


def retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) * unit):
                return max(seconds, 0)
    with contextlib.suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return 0


def label(endpoint: Endpoint) -> str:
    return f"Model '{endpoint.spec.name}' at {urlsplit(endpoint.spec.base_url).netloc.rpartition('@')[2]}"


def redact(text: str, endpoint: Endpoint) -> str:
    """Shorten a server's message to one line, and mask the endpoint's secrets in it."""
    url = urlsplit(endpoint.spec.base_url)
    in_url = [url.password or url.username or "", *(pair.partition("=")[2] for pair in url.query.split("&"))]
    for secret in (endpoint.key, *in_url, *map(unquote, in_url)):
        if len(secret) >= 4:  # a placeholder such as "x" is no secret, and is in every word
            text = text.replace(secret, "***")
    return one_line(re.sub(r"(?<=://)[^/\s]+@|\bsk-[\w*-]{6,}", "***", text[:2000]), 200)
