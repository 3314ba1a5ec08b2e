"""Finds a stall: steps that differ, but of which most bring little that is new in either the call or the result."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from crew.protocols.records import Step
from crew.roles.supervision.loop_steps import (
    CONFIRMATION,
    Fingerprint,
    ResultKind,
    is_sentence,
    next_item,
    renumbered,
    vocabulary,
)

LATELY = 8  # steps that a step is compared with, and among which the stale ones are counted
FIRM_TRIES = 12  # tries with the very same answer that end a task


class Limits(NamedTuple):
    """`benchmarks/loop_limits.py` scores other values."""

    stale_steps: int = 5
    new_in_call: float = 0.75  # the largest share of new words in a stale step; half as much if the answer is brief
    new_in_result: float = 0.2


class Stall(NamedTuple):
    steps: int
    firm: bool


class Stalls:
    """Counts one conversation's stale steps since it last changed something."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lately: deque[Fingerprint] = deque(maxlen=LATELY)
        self._stale: deque[bool] = deque(maxlen=LATELY)
        self._varied = False  # some stale step was no plain repeat
        self._tries = 1  # with the very same answer, and nothing new between them
        self._quiet = 0  # steps until advice may be given again

    def clear(self) -> None:
        self._stale.clear()
        self._varied, self._tries, self._quiet = False, 1, 0

    def see(self, step: Step, now: Fingerprint, changed_files: bool) -> Stall | None:
        earlier = [old for old in self._lately if old.tool == now.tool]
        self._lately.append(now)
        repeat = any(old.call == now.call and old.answer == now.answer for old in earlier)
        # A foreign trace records no changes, so a brief answer to a call with several arguments stands for one.
        confirmed = now.kind == ResultKind.BRIEF and isinstance(step.args, dict) and len(step.args) > 1
        if not repeat and (confirmed or (changed_files and now.kind < ResultKind.COMPLAINT)):
            self.clear()
            return None
        stale = repeat or self._brings_little(now, earlier)
        self._stale.append(stale)
        self._quiet -= 1
        if not stale:
            self._varied, self._tries = self._varied and any(self._stale), 1
            return None
        if not repeat:
            self._varied = True
            self._tries += any(_is_same_try(step, old, now) for old in earlier)
        if self._tries >= FIRM_TRIES:
            return Stall(self._tries, firm=True)
        if not self._varied or self._quiet > 0 or sum(self._stale) < self._limits.stale_steps:
            return None
        self._quiet = LATELY
        return Stall(sum(self._stale), firm=False)

    def _brings_little(self, now: Fingerprint, earlier: list[Fingerprint]) -> bool:
        if not earlier or any(old.call == now.call for old in earlier):  # the same call has a new answer
            return False
        last = earlier[-1]
        # A batch, with one or two calls for each item.
        if now.kind < ResultKind.COMPLAINT and any(next_item(old.wording, now.wording) for old in earlier[-2:]):
            return False
        if renumbered(last.gist, now.gist):  # a count that moves
            return False
        if now.kind < ResultKind.FAILURE:
            limit = self._limits.new_in_call / (2 if now.kind == ResultKind.BRIEF else 1)
            known = vocabulary(" ".join(old.wording for old in earlier))
            if renumbered(last.wording, now.wording) or _share_new(vocabulary(now.wording), known) > limit:
                return False
        known_words = (word for old in earlier for word in old.gist.split())
        return _share_new(set(now.gist.split()), known_words) <= self._limits.new_in_result


def _share_new(words: set[str], known: Iterable[str]) -> float:
    return len(words.difference(known)) / max(len(words), 1)


def _is_same_try(step: Step, old: Fingerprint, now: Fingerprint) -> bool:
    """Whether a failure, or a request in plain words, got an earlier answer again, but for an echo of the call."""
    echoed = len(step.result) < CONFIRMATION and old.gist == now.gist and not next_item(old.wording, now.wording)
    changes_nothing = now.kind == ResultKind.FAILURE or (now.kind != ResultKind.BRIEF and is_sentence(step.args))
    return (old.answer == now.answer or echoed) and changes_nothing
