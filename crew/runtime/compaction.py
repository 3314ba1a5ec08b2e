"""Compaction: chooses which steps of a long conversation to summarise, and searches them afterwards."""

import re
from collections.abc import Iterable

import msgspec

from crew.protocols.conversation import Request, Turn
from crew.protocols.records import Step
from crew.protocols.text import clip
from crew.protocols.transcript import Exchange, Transcript
from crew.runtime.tokens import count_tokens


def tokens_in(turns: Iterable[Turn]) -> int:
    return sum(count_tokens(msgspec.json.encode(turn).decode()) + 8 for turn in turns)


def tokens_in_request(request: Request) -> int:
    return tokens_in([request.system, *request.turns]) + count_tokens(msgspec.json.encode(request.tools).decode())


def cut_point(transcript: Transcript, room: int) -> int:
    """Where to end the summary, so that a quarter of the room is left to the latest whole exchanges.

    The very last one, which the agent has not seen yet, may take half.
    """
    point, kept = len(transcript.exchanges), 0
    while point > transcript.start:
        kept += tokens_in(transcript.exchanges[point - 1].turns(""))
        if kept > room // (2 if point == len(transcript.exchanges) else 4):
            break
        point -= 1
    return point


def steps_to_summarise(transcript: Transcript, upto: int, room: int) -> str:
    """The brief, the last summary and the steps since, each shortened until all fit in `room` tokens."""
    steps = [step for exchange in transcript.exchanges[transcript.start : upto] for step in _steps(exchange)]
    width = 8000
    while True:
        text = "\n\n".join(
            [clip(transcript.brief, width), f"# Summary so far\n{transcript.summary or 'None.'}", "# Steps"]
            + [describe(step, width) for step in steps]
        )
        if count_tokens(text) <= room:
            return text
        if (width := width // 2) < 100:
            return clip(text, room)


def search_summarised(transcript: Transcript, query: str, most: int = 3) -> list[str]:
    """The passages of summarised steps that share the most, and the rarest, words with the query."""
    passages = [
        f"Your earlier step {_heading(step, 120)}: {text[start : start + 700]}"
        for exchange in transcript.exchanges[: transcript.start]
        for step in _steps(exchange)
        for text in [f"{step.result} {msgspec.json.encode(step.args).decode()}"]
        for start in range(0, len(text), 600)
    ]
    folded = [passage.casefold() for passage in passages]
    scores = [0.0] * len(passages)
    for word in set(re.findall(r"\w+", query.casefold())):
        hits = [index for index, passage in enumerate(folded) if word in passage]
        for index in hits:
            scores[index] += 1 / len(hits)
    best = sorted(range(len(passages)), key=scores.__getitem__, reverse=True)[:most]
    return [passages[index] for index in best if scores[index]]


def describe(step: Step, width: int) -> str:
    return f"{_heading(step, width)}\n→ {clip(step.result, width)}"


def _heading(step: Step, width: int) -> str:
    return f"{step.tool} {clip(msgspec.json.encode(step.args).decode(), width)}"


def _steps(exchange: Exchange) -> Iterable[Step]:
    if exchange.reply and exchange.reply.calls and exchange.reply.text:
        yield Step("thought", {}, exchange.reply.text)
    yield from exchange.steps()
