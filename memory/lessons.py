"""Lessons that a person has given a team, and the choice of those that go into an agent's brief."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from crew.memory.database import Schema
from crew.memory.notes.keywords import telling_terms
from crew.protocols.errors import CrewError
from crew.protocols.records import ALL

ALLOWANCE = 3000  # bytes in a brief: about 1,000 tokens
MAX_LESSON = 2000  # bytes
_TABLES = """CREATE TABLE lessons (
    id INTEGER PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL, text TEXT NOT NULL, source TEXT NOT NULL,
    time REAL NOT NULL, UNIQUE (agent, text) ON CONFLICT REPLACE
)"""
SCHEMA = Schema("lessons", _TABLES, migrations=())


@dataclass(frozen=True)
class Lesson:
    id: int
    agent: str  # or "all"
    text: str
    source: str
    time: float  # when it was last written


class Lessons(Struct, frozen=True):
    """A team's store of lessons. Nothing is created on disk until there is one."""

    folder: Path

    @property
    def _path(self) -> Path:
        return self.folder / "lessons.db"

    def add(self, agent: str, text: str, source: str) -> Lesson:
        """A lesson that is given again becomes the newest."""
        values = agent, _checked(text), source, time.time()
        with SCHEMA.opened(self._path) as db:
            return Lesson(db.execute("INSERT INTO lessons VALUES (NULL, ?, ?, ?, ?)", values).lastrowid or 0, *values)

    def edit(self, id: int, text: str) -> None:
        self._require([id])
        with SCHEMA.opened(self._path) as db:
            db.execute("UPDATE lessons SET text = ?, time = ? WHERE id = ?", (_checked(text), time.time(), id))

    def forget(self, ids: Collection[int]) -> None:
        self._require(ids)
        with SCHEMA.opened(self._path) as db:
            db.executemany("DELETE FROM lessons WHERE id = ?", [(id,) for id in ids])

    def newest_first(self) -> list[Lesson]:
        if not self._path.exists():
            return []
        with SCHEMA.opened(self._path) as db:
            return [Lesson(*row) for row in db.execute("SELECT * FROM lessons ORDER BY time DESC, id DESC")]

    def brief(self, query: str, reader: str, about: str = "") -> str:
        """The lessons for `reader`, and for the agent `about` whose work it reviews, numbered from the oldest."""
        lessons = [lesson for lesson in self.newest_first() if lesson.agent in (ALL, reader, about)]
        texts = [
            lesson.text if lesson.agent in (ALL, reader) else f"For {lesson.agent}: {lesson.text}" for lesson in lessons
        ]
        chosen = _choose(texts, query) if texts else []
        return "\n".join(_line(sum(age <= other for other in chosen), texts[age]) for age in chosen)

    def _require(self, ids: Collection[int]) -> None:
        if missing := set(ids) - {lesson.id for lesson in self.newest_first()}:
            raise CrewError(f"There is no lesson {min(missing)}, so nothing was changed. See `crew lessons list`.")


def _checked(text: str) -> str:
    data = "\n".join(text.strip().splitlines()).encode(errors="replace")
    if not data:
        raise CrewError("The lesson is empty. Say what to do, or not to do, next time.")
    if len(_line(1, data.decode()).encode()) - len(_line(1, "")) > MAX_LESSON:
        raise CrewError(
            f"A lesson takes up to {MAX_LESSON:,} bytes, so nothing was saved. "
            "Shorten it, or put it under the agent's `instructions` in the team file."
        )
    return data.decode()


def _line(number: int, text: str) -> str:
    return f"- [{number}] " + text.replace("\n", "\n  ")


def _choose(texts: Sequence[str], query: str) -> list[int]:
    """The indexes of those that fit the allowance, the most relevant first. `texts` start with the newest."""
    words, wanted = list(map(_words, texts)), frozenset(telling_terms(query))
    spread = Counter(word for found in words for word in found)
    relevance = [sum(1 / spread[word] for word in sorted(found & wanted)) for found in words]
    sizes = [len(_line(999, text).encode()) + 1 for text in texts]
    ranked = sorted(range(len(texts)), key=lambda age: -relevance[age])

    order: dict[int, None] = {}
    room = ALLOWANCE - sizes[0]  # the newest always has a place

    def take(age: int) -> bool:
        nonlocal room
        if age not in order and (size := sizes[age] if age else 0) <= room:
            order[age], room = None, room - size
        return age in order

    for age in ranked:
        if not age or sizes[age] <= room:
            # A newer lesson on the same subject may overrule this one, so it is taken first.
            latest = next(newer for newer in range(age + 1) if _alike(words[newer], words[age]))
            if take(latest):
                take(age)
    return list(order)


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(telling_terms(text))


def _alike(one: frozenset[str], other: frozenset[str]) -> bool:
    return 2 * len(one & other) >= min(len(one), len(other))
