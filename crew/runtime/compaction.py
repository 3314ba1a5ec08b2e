"""Compaction: chooses which steps of a long conversation to summarise, and writes them out for the summariser."""

from collections.abc import Iterable

import msgspec

from crew.protocols.conversation import Request, Turn, images_in
from crew.protocols.records import Step
from crew.protocols.text import clip
from crew.protocols.transcript import Exchange, Transcript
from crew.runtime.tokens import count_tokens


def tokens_in(turns: Iterable[Turn]) -> int:
    turns = list(turns)
    words = sum(count_tokens(msgspec.json.encode(turn).decode()) + 8 for turn in turns)
    return words + sum(image.tokens for image in images_in(turns))


def tokens_in_request(request: Request) -> int:
    return tokens_in([request.system, *request.turns]) + count_tokens(msgspec.json.encode(request.tools).decode())


def cut_point(transcript: Transcript, room: int) -> int:
    """Where to end the summary, so that a quarter of the room is left to the latest whole exchanges.

    The very last one always stays, since the agent has not seen its results yet.
    """
    point = len(transcript.exchanges) - 1
    kept = tokens_in(transcript.turns_of(point))
    while point > transcript.start and (kept := kept + tokens_in(transcript.turns_of(point - 1))) <= room // 4:
        point -= 1
    return point


def no_longer_read(transcript: Transcript, paths: Iterable[str], upto: int) -> tuple[str, ...]:
    """Those of the files that no exchange from `upto` on shows whole."""
    later = (index for index in range(upto, len(transcript.exchanges)) if index not in transcript.widths)
    results = (result for index in later for result in transcript.exchanges[index].results)
    return tuple(sorted(set(paths) - {path for result in results if not result.part for path in result.seen}))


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


def describe(step: Step, width: int) -> str:
    return f"{_heading(step, width)}\n→ {clip(step.result, width)}"


def _heading(step: Step, width: int) -> str:
    return f"{step.tool} {clip(msgspec.json.encode(step.args).decode(), width)}"


def _steps(exchange: Exchange) -> Iterable[Step]:
    if exchange.reply and exchange.reply.calls and exchange.reply.text:
        yield Step("thought", {}, exchange.reply.text)
    yield from exchange.steps()
