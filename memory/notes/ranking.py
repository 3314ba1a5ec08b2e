"""Ranking notes by meaning, by keywords and by how well their neighbours match."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from crew.memory.notes.keywords import telling_terms
from crew.memory.notes.store import Note

LEADERS = 3
REACH = 2
TOGETHER = timedelta(minutes=1)
SAME_SUBJECT = 0.3
CLOSE_IN_MEANING = 0.35
CLOSE_IN_WORDS = 1 / 3


@dataclass(frozen=True)
class Hit(Note):
    score: float


@dataclass
class Candidates:
    """Notes in the order of writing, with what is known of them by id. A note that has no vector has no cosines."""

    notes: list[Note]
    keywords: dict[int, float]
    like_query: dict[int, float]
    like_previous: dict[int, float]

    def match(self, note: Note) -> float:
        return (max(self.like_query.get(note.id, 0), 0) + self.keywords.get(note.id, 0)) / 2


def rank(found: Candidates) -> list[Hit]:
    """Best first. The best few matches lead, and the rest are judged with the notes around them."""
    own = {note.id: found.match(note) for note in found.notes}
    leaders = sorted(own, key=lambda note: (own[note], note), reverse=True)[:LEADERS]
    hits = []
    for passage in _passages(found):
        for note in passage:
            near = range(max(note.id - REACH, passage[0].id), min(note.id + REACH, passage[-1].id) + 1)
            weights = {other: REACH + 1 - abs(other - note.id) for other in near}
            mean = sum(own[other] * weight for other, weight in weights.items()) / sum(weights.values())
            score = own[note.id] if note.id in leaders else min(mean, own[leaders[-1]])
            if own[note.id] > 0:
                hits.append((score, note.id in leaders, mean, note.id, _hit(note, score)))
    return [hit for *_, hit in sorted(hits, reverse=True)]


def close_to(query: str, found: Candidates) -> list[Hit]:
    """The notes that are close enough to the query to go into a brief, best first."""
    query_terms = set(telling_terms(query))

    def close_in_words(note: Note) -> bool:
        note_terms = set(telling_terms(note.text))
        return len(query_terms & note_terms) >= max(2, CLOSE_IN_WORDS * min(len(query_terms), len(note_terms)))

    close = [n for n in found.notes if found.like_query.get(n.id, 0) >= CLOSE_IN_MEANING or close_in_words(n)]
    return sorted((_hit(note, found.match(note)) for note in close), key=lambda hit: (hit.score, hit.id), reverse=True)


def _passages(found: Candidates) -> Iterator[list[Note]]:
    """Groups of consecutive notes that one source wrote together, on one subject."""
    passage: list[Note] = []
    for note in found.notes:
        if passage and not (
            (note.id - 1, note.source) == (passage[-1].id, passage[-1].source)
            and note.date - passage[-1].date <= TOGETHER
            and found.like_previous.get(note.id, 1) >= SAME_SUBJECT
        ):
            yield passage
            passage = []
        passage.append(note)
    yield passage


def _hit(note: Note, score: float) -> Hit:
    return Hit(note.id, note.text, note.source, note.date, score)
