"""Keyword search in any script, at a cost that does not grow with the store."""

import math
import re
import sqlite3
import unicodedata
from collections import defaultdict

from crew.protocols.patterns import compile_later

MAX_TERMS = 48
# Scripts in which spaces do not set words apart: Thai, Lao, Burmese, Khmer, kana, Han, and Hangul with its particles.
UNSPACED = compile_later(
    r"([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+)"
)
NOT_ALPHANUMERIC = compile_later(r"[^\w\s]|_")
STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about an and any are as at be been but by can could did do does for from had has have he her his how i
        if in into is it its me my of on or our s she should so t than that the their them then there these they this
        those to us was we were what when where which who whom why will with would you your""",
    )
)


def terms(text: str) -> list[str]:
    """A text's words. Where words are not spaced, each character and each pair of characters stands for one."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    spaced = NOT_ALPHANUMERIC.sub(lambda sign: sign[0] if unicodedata.category(sign[0])[0] == "M" else " ", folded)
    return UNSPACED.sub(lambda run: f" {' '.join([*map(str.__add__, run[0], run[0][1:]), *run[0]])} ", spaced).split()


def telling_terms(text: str) -> list[str]:
    """Each term once, without the stop words unless there is nothing else."""
    found = list(dict.fromkeys(terms(text)))
    return [term for term in found if term not in STOP_WORDS] or found


def keyword_scores(db: sqlite3.Connection, query: str, effort: int) -> dict[int, float]:
    """The share of the query that each note matches, from 0 to 1, by BM25. About `effort` matches are scored."""
    # A term holds only letters, digits and marks, so in quotes it cannot be read as FTS syntax.
    phrases = [f'"{term}"' for term in sorted(telling_terms(query), key=lambda term: len(term) == 1)[:MAX_TERMS]]
    (notes,) = db.execute("SELECT coalesce(max(id), 0) FROM notes").fetchone()
    count = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
    counts = {phrase: db.execute(count, (phrase, effort + 1)).fetchone()[0] for phrase in phrases}
    weights = {phrase: math.log((notes + 1) / (max(found, 1) - 0.5)) for phrase, found in counts.items()}
    total = sum(weights.values())
    scores: dict[int, float] = defaultdict(float)
    common = []
    for phrase in sorted(filter(counts.get, phrases), key=counts.__getitem__):
        effort -= counts[phrase]
        if effort < 0:
            common.append(phrase)
            continue
        # FTS5 gives no weight to a word in half of the notes, which a small store needs, so only its ratios are used.
        matches = db.execute("SELECT rowid, -bm25(words) FROM words WHERE words MATCH ?", (phrase,)).fetchall()
        scale = weights[phrase] / total / max((score for _, score in matches), default=1)
        for note, score in matches:
            scores[note] += score * scale
    for note, matched in _common_matches(db, common).items():
        scores[note] += sum(weights[phrase] for phrase in matched) / total / 2
    return scores


def _common_matches(db: sqlite3.Connection, phrases: list[str]) -> dict[int, list[str]]:
    """Words too common to rank by: the newest notes with the rarest of them, and with the rarest few together."""
    newest = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT 50"
    groups = [phrases[:size] for size in range(1, min(len(phrases), 4) + 1)]
    return {note: group for group in groups for (note,) in db.execute(newest, (" ".join(group),))}
