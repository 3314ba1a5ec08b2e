"""Detects a conversation that loops, by checking whether each step brings anything new.

The findings are a pure function of the steps so far, so a resumed run comes to the same ones.
"""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from crew.protocols.events import CommandFinished, Event, FileChanged, Planned
from crew.protocols.records import HUMAN, Step
from crew.protocols.text import one_line
from crew.roles.supervision.loop_plans import Replans, without_task_ids
from crew.roles.supervision.loop_stalls import Limits, Stall, Stalls
from crew.roles.supervision.loop_steps import EDGE, TALK, Fingerprint, ResultKind, flat, vocabulary, words

WINDOW = 24  # steps that are remembered
GRACE = 4  # repeats after the advice that end the task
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


class Finding(Struct, frozen=True):
    evidence: str
    advice: str
    fatal: bool  # the advice was given before, and the loop went on


class LoopGuard:
    """Watches one conversation."""

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self._reset()

    def _reset(self) -> None:
        self._recent: deque[Fingerprint] = deque(maxlen=WINDOW)
        self._repeats, self._stalls, self._replans = _Repeats(), Stalls(self._limits), Replans()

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
            changed_files = any(isinstance(event, FileChanged) for event in events)
            if stall := self._stalls.see(step, now, changed_files):
                findings.append(_stalled(step, now, stall))
        elif not stale:
            self._stalls.clear()
        # Only `Stalls` reads the gist, and it is the largest part.
        self._recent.append(Fingerprint(now.tool, now.call, now.answer, now.wording, "", now.kind))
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


def _stalled(step: Step, now: Fingerprint, stall: Stall) -> Finding:
    if now.kind >= ResultKind.COMPLAINT:
        evidence = f"{stall.steps} recent tries have brought nothing new, and the last one failed"
        advice = "Small changes to the call do not help. Check what the error names, and mend that or go round it."
    else:
        evidence = f"{stall.steps} recent steps have brought little that is new"
        advice = "Small changes to the call do not help. Use what you have, or turn to another source or command."
    return Finding(f"{evidence}: {_quote(step)}", f"{advice} {_GIVE_UP}", stall.firm)


def _quote(step: Step) -> str:
    return f'{step.tool}({one_line(flat(step.args), 80)}) gave "{one_line(step.result, 160)}"'
