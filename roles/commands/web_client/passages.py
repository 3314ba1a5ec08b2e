"""Selects the passages of a long text that best match a question."""

import math
from collections import Counter
from collections.abc import Sequence

from crew.memory.notes.keywords import UNSPACED, telling_terms, terms
from crew.memory.notes.splitting import split_notes

_GAP = "[…]"
_STEM = 5  # letters; enough for "bridges" to find "bridge" in most languages


def scores(texts: Sequence[str], question: str) -> list[float]:
    """BM25, without its allowance for length: the texts are of like size."""
    wanted = set(map(_stem, telling_terms(question)))
    counts = [Counter(stem for stem in map(_stem, terms(text)) if stem in wanted) for text in texts]
    spread = Counter(stem for count in counts for stem in count)
    weights = {stem: math.log(1 + (len(texts) - n + 0.5) / (n + 0.5)) for stem, n in spread.items()}
    return [sum(weights[stem] * n / (n + 0.5) for stem, n in count.items()) for count in counts]


def _stem(term: str) -> str:
    return term.removesuffix("s")[:_STEM] if len(term) > 3 and term.isalpha() and not UNSPACED.match(term) else term


def excerpt(text: str, question: str, limit: int) -> tuple[str, bool]:
    """At most about `limit` characters in the text's own order, and whether any of it matched the question."""
    passages = split_notes(text)
    own = scores(passages, question)
    # An answer often stands just after, or before, the words that announce it. The opening says what the text is.
    padded = [0.0, *own, 0.0]
    worth = [score + 0.3 * padded[n] + 0.15 * padded[n + 2] for n, score in enumerate(own)]
    chosen = set()
    for n in sorted(range(len(passages)), key=lambda n: (n > 0, -worth[n])):
        limit -= len(passages[n]) + len(_GAP)
        if limit < 0:
            break
        chosen.add(n)
    shown = [passage if n in chosen else _GAP for n, passage in enumerate(passages) if {n, n - 1} & chosen]
    return "\n\n".join(shown), any(own)
