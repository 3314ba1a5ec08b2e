"""Detects a conversation that loops, by checking whether each step brings anything new.

The findings are a pure function of the steps so far, so a resumed run comes to the same ones.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from crew.protocols.events import CommandFinished, Event, Planned
from crew.protocols.records import HUMAN, Step
from crew.protocols.text import one_line
from crew.roles.supervision.loop_plans import Replans, without_task_ids
from crew.roles.supervision.loop_steps import (
    CONFIRMATION,
    EDGE,
    TALK,
    Fingerprint,
    ResultKind,
    alike,
    flat,
    is_sentence,
    next_item,
    renumbered,
    vocabulary,
    words,
)

WINDOW = 24  # steps that are remembered
LATELY = 8  # steps within which a result counts as coming back
GRACE = 4  # repeats after the advice that end the task
TRIES_ADVISED, TRIES_FATAL = 4, 12
PLANS_ADVISED, PLANS_FATAL = 3, 4

_NEWS = ("message", "report")  # these happen to an agent, so they are never repeats of its own
_COURTESY = frozenset(
    words(
        """absolutely again agreed all always am anything anytime appreciate appreciated awesome back best bye can
        cheers d day do else excellent glad good goodbye got grateful great happy have hear help here if indeed just
        kind know let likewise ll lot m many most much need nice no noted ok okay once perfect please pleasure problem
        re really regards same sounds sure team thank thanks too truly very welcome well will wonderful work worries"""
    )
)
_GIVE_UP = "If there is no other way, give up and say what blocks you."


@dataclass(frozen=True)
class Finding:
    evidence: str
    advice: str
    fatal: bool  # the advice was given before, and the loop went on


class LoopGuard:
    """Watches one conversation."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._recent: deque[Fingerprint] = deque(maxlen=WINDOW)
        self._repeats, self._retries, self._replans = _Repeats(), _Retries(), Replans()

    def see(self, step: Step, events: Sequence[Event] = ()) -> Finding | None:
        """`events` are those that the step caused or reports. Steps from another program's trace have none."""
        if step.tool == "message" and isinstance(step.args, dict) and step.args.get("from") == HUMAN:
            self._reset()
            return None
        finished = next((event for event in events if isinstance(event, CommandFinished)), None)
        failed = not finished.ok if finished else step.result.startswith("Error: ")
        refused = step.tool == "plan" and failed and not any(isinstance(event, Planned) for event in events)
        now = Fingerprint.of(without_task_ids(step) if refused else step, failed)
        talk = step.tool in TALK and not failed
        repeated = any(old.call == now.call and old.answer == now.answer for old in self._recent)
        stale = repeated or (talk and self._says_nothing_new(step, now))
        findings = [self._replanning(events)]
        if not stale:
            self._repeats = _Repeats()
        elif step.tool not in _NEWS:
            findings.append(self._repeats.see(step, now, talk))
        if not talk and step.tool not in ("plan", "report"):
            findings.append(self._retries.see(step, now, stale, list(self._recent)[-LATELY:]))
        elif not stale:
            self._retries = _Retries()
        self._recent.append(now)
        return max(filter(None, findings), key=lambda finding: finding.fatal, default=None)

    def _says_nothing_new(self, step: Step, now: Fingerprint) -> bool:
        """Whether an earlier message held every word of this one, apart from courtesies."""
        if len(flat(step.args)) + len(step.result) > EDGE:
            return False
        said = vocabulary(now.wording) - _COURTESY
        return any(said <= vocabulary(old.wording) for old in self._recent if old.tool == now.tool)

    def _replanning(self, events: Sequence[Event]) -> Finding | None:
        plans, reason = max(map(self._replans.see, events), default=(0, ""))
        if plans < PLANS_ADVISED:
            return None
        return Finding(
            f'{plans} plans have ended in the same failure: "{one_line(reason, 160)}"',
            f"A new id or new wording will not help. Plan work that removes the cause, or ask a person. {_GIVE_UP}",
            plans >= PLANS_FATAL,
        )


class _Repeats:
    """An unbroken run of steps that were all seen before: one call, a cycle, or talk that says nothing."""

    def __init__(self) -> None:
        self._lap: list[int | str] = []
        self._since_advice = -1

    def see(self, step: Step, now: Fingerprint, talk: bool) -> Finding | None:
        move = now.tool if talk else now.call
        if self._since_advice < 0 and move not in self._lap:  # going over things once more is no loop yet
            self._lap = [*self._lap[-WINDOW:], move]
            return None
        self._since_advice += 1
        if 0 < self._since_advice < GRACE:
            return None
        if talk:
            evidence = "The messages go back and forth and say nothing new"
            advice = "Send no more thanks and do not hand the job back. Do the work yourself, or end your task."
        elif len(self._lap) > 1:
            evidence = f"The same {len(self._lap)} calls go round in a cycle with the same results"
            advice = "These calls repeat or undo each other. Settle on one version and take a different next step."
        else:
            evidence = "The same call keeps giving the same result"
            advice = (
                "It will fail again as it is. Read the error and change its cause first."
                if now.kind >= ResultKind.COMPLAINT
                else "Use the result that you have. If you are waiting for something, wait for it within one command."
            )
        return Finding(f"{evidence}: {_quote(step)}", f"{advice} {_GIVE_UP}", self._since_advice >= GRACE)


class _Retries:
    """Different calls that make no progress: the same error again, or the same request reworded."""

    def __init__(self) -> None:
        self._last: Fingerprint | None = None
        self._tries = 1  # in a row
        self._proven = 1  # those of them that got the very same answer
        self._quiet = 0  # steps until advice may be given again

    def see(self, step: Step, now: Fingerprint, stale: bool, lately: list[Fingerprint]) -> Finding | None:
        last = self._last
        if last and stale and last.kind == ResultKind.FAILURE and now.kind < ResultKind.NOTHING:
            return None  # a second look at something known does not break a run of failures
        self._last = now
        self._quiet -= 1
        same = {old.call for old in lately if _same_answer(old, now)}
        if last is None or last.tool != now.tool:
            self._tries = self._proven = 1
        elif now.kind >= ResultKind.NOTHING and (same or _same_miss(last, now)):
            self._tries += 1
            only_the_echo_differs = len(step.result) < CONFIRMATION and last.gist == now.gist
            self._proven += bool(same) or (only_the_echo_differs and _reworded(last, now))
        elif _same_answer(last, now) or (is_sentence(step.args) and _same_ground(last, now)):
            self._tries += 1
            self._proven += last.answer == now.answer and is_sentence(step.args)
        else:
            self._tries = self._proven = 1
        tries, fatal = max(self._tries, len(same) + 1), self._proven >= TRIES_FATAL
        one_call = all(old.call == now.call for old in lately[1 - TRIES_ADVISED :])  # that is a plain repeat
        if not fatal and (tries < TRIES_ADVISED or self._quiet > 0 or one_call):
            return None
        self._quiet = LATELY
        if now.kind >= ResultKind.COMPLAINT:
            evidence = f"{tries} tries have failed in much the same way"
            advice = "Small changes to the call do not help. Check what the error names, and mend that or go round it."
        else:
            evidence = f"{tries} wordings of one request have brought nothing new"
            advice = "Other words will not help. Use what you have, or turn to another source or command."
        return Finding(f"{evidence}: {_quote(step)}", f"{advice} {_GIVE_UP}", fatal)


def _same_answer(old: Fingerprint, now: Fingerprint) -> bool:
    """Whether another call got this result, unless it is only a confirmation or the two are part of a batch."""
    if old.tool != now.tool or old.call == now.call or old.answer != now.answer or now.kind == ResultKind.BRIEF:
        return False
    return now.kind == ResultKind.FAILURE or _reworded(old, now)


def _same_miss(old: Fingerprint, now: Fingerprint) -> bool:
    """Whether a similar call failed, or found nothing, in a similar way. A count that moves is progress."""
    if now.kind < ResultKind.NOTHING or old.kind != now.kind:
        return False
    if old.call == now.call:
        return old.answer == now.answer
    if renumbered(old.gist, now.gist) or not alike(old.gist, now.gist):
        return False
    if now.kind == ResultKind.NOTHING:
        return _reworded(old, now)
    return alike(old.wording, now.wording) and (
        now.kind == ResultKind.FAILURE or not renumbered(old.wording, now.wording)
    )


def _same_ground(old: Fingerprint, now: Fingerprint) -> bool:
    """Whether a reworded request got much the same content."""
    return old.kind == now.kind == ResultKind.CONTENT and _reworded(old, now) and alike(old.gist, now.gist)


def _reworded(old: Fingerprint, now: Fingerprint) -> bool:
    return old.call != now.call and alike(old.wording, now.wording) and not next_item(old.wording, now.wording)


def _quote(step: Step) -> str:
    return f'{step.tool}({one_line(flat(step.args), 80)}) gave "{one_line(step.result, 160)}"'
