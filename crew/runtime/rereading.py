"""Gives an agent back what its requests no longer show whole: by name, a page at a time, or by search."""

import re
from collections.abc import Iterator, Mapping

from crew.protocols.errors import CommandError
from crew.protocols.shortening import as_text
from crew.protocols.transcript import Transcript, result_name, step_name, told_text

_PASSAGE, _STRIDE = 700, 600  # characters
_MOST_FOUND = 3


def earlier_texts(transcript: Transcript, hidden_only: bool = False) -> Iterator[tuple[str, str]]:
    """A conversation's texts, by the names that the notes at cuts give. `hidden_only` skips those still in view."""
    if transcript.width or not hidden_only:
        yield "brief", transcript.brief
        yield "summary", transcript.summary
        yield "kept", "\n\n".join(transcript.laid_down())
    for index, exchange in enumerate(transcript.exchanges):
        wanted = not hidden_only or index < max(transcript.start, transcript.dropped) or index in transcript.widths
        if wanted:
            lines = [exchange.reply.text] if exchange.reply else []
            for call in exchange.reply.calls if exchange.reply else ():
                lines += [call.name, *(f"{key}: {as_text(value)}" for key, value in call.args.items())]
            yield step_name(index), "\n".join(filter(None, [*lines, *map(told_text, exchange.told)]))
        for number, result in enumerate(exchange.results):
            if wanted or result.whole:
                yield result_name(index, number), result.whole or result.text


def page(name: str, text: str, start: int, size: int) -> str:
    if not 0 <= start <= len(text):
        raise CommandError(f"start must be from 0 to {len(text)}, the length of '{name}'.")
    end = start + size
    rest = f'\n[Up to {end} of {len(text)} characters. Go on with reread(what="{name}", start={end}).]'
    return text[start:end] + rest * (end < len(text))


def search(texts: Mapping[str, str], query: str) -> list[str]:
    """The passages that share the most, and the rarest, words with the query."""
    places = [(name, start) for name, text in texts.items() for start in range(0, len(text), _STRIDE)]
    passages = [texts[name][start : start + _PASSAGE] for name, start in places]
    folded = [passage.casefold() for passage in passages]
    scores = [0.0] * len(passages)
    for word in set(re.findall(r"\w+", query.casefold())):
        hits = [index for index, passage in enumerate(folded) if word in passage]
        for index in hits:
            scores[index] += 1 / len(hits)
    best = sorted(range(len(passages)), key=scores.__getitem__, reverse=True)[:_MOST_FOUND]
    return [f"Earlier, in '{places[i][0]}' from {places[i][1]}: {passages[i]}" for i in best if scores[i]]
