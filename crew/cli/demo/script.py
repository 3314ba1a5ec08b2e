"""Chooses the demo's next recorded reply from the conversation and the run's state, never from the clock."""

import secrets
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from crew.protocols.records import HUMAN
from crew.protocols.state import State

LABEL = (
    "This is a replay of model-written replies, with staged slips.\n"
    "The commands and checks are real, and no money is spent."
)
_INVITATION = 'To put a real model to work: `crew run "YOUR GOAL"`.'
_ANSWER = "This is a replay, so I cannot act on that. In a real run I would, from my next step."
_OFF_SCRIPT = "The recording cannot go on after a cancelled task or a new fault. Run `crew demo` to see it whole."
_FROM_VIEWER = "[Message from the user"
_STRAY_FILE = "werewolf.py"

Messages = list[dict[str, Any]]


@dataclass(frozen=True)
class Reply:
    text: str
    calls: dict[str, dict[str, Any]]  # arguments by command
    held_for: str = ""  # its calls wait until this agent has sent a message
    drifts: bool = False  # skipped once the reflector's advice has been read
    position: int | None = field(default=None, kw_only=True)  # among its task's recorded replies

    def call_id(self) -> str:
        """An id that holds the reply's position, so that later requests show how far the conversation has got."""
        return f"{'aside' if self.position is None else self.position}-{secrets.token_hex(4)}"

    def is_held(self, state: State) -> bool:
        sent = any(m.sender == self.held_for and m.to != HUMAN for m in state.mail.messages.values())
        return bool(self.held_for) and not sent and not _off_script(state)


WAIT = Reply("", {"wait": {}})


class Script:
    def __init__(self) -> None:
        recorded = yaml.safe_load(Path(__file__).with_name("recording.yaml").read_text("utf-8"))
        self._replies = {who: [Reply(**reply) for reply in replies] for who, replies in recorded.items()}

    def reply(self, agent: str, task: str, messages: Messages, state: State) -> Reply:
        addressed = _viewer_has_written(messages)
        if agent in ("critic", "reflector"):  # they cannot send messages
            reply = self._replies[f"critic/{task}"][0] if task else self._verdict(state)
            return replace(reply, text=f"{_ANSWER}\n\n{reply.text}") if addressed else reply
        if addressed:
            return Reply("", {"send_message": {"to": HUMAN, "text": _ANSWER}})
        return self._work(f"{agent}/{task}", messages, state) if task else self._lead(state)

    def _lead(self, state: State) -> Reply:
        plan, ending = self._replies["manager"]
        if not state.tasks:
            return plan
        if _off_script(state):
            return Reply("", {"finish": {"summary": f"{_OFF_SCRIPT}\n\n{LABEL}", "achieved": False}})
        if any(task.open for task in state.tasks.values()):
            return WAIT
        summary = f"{ending.calls['finish']['summary']}\n\n{LABEL}\n\n{_INVITATION}"
        return replace(ending, calls={"finish": {"summary": summary}})

    def _work(self, who: str, messages: Messages, state: State) -> Reply:
        if _off_script(state):
            return Reply("", {"task_failed": {"reason": _OFF_SCRIPT}})
        replies = self._replies[who]
        marks = (call["id"].partition("-")[0] for message in messages for call in message.get("tool_calls", ()))
        played = max((int(mark) for mark in marks if mark.isdigit()), default=-1)
        advised = any(state.mail.messages[id].sender == "reflector" for id in state.mail.read)
        left = (n for n in range(played + 1, len(replies)) if not (advised and replies[n].drifts))
        position = next(left, len(replies) - 1)  # a message from the viewer can make the agent submit again
        return replace(replies[position], position=position)

    def _verdict(self, state: State) -> Reply:
        on_track, drifting = self._replies["reflector"]
        alerted = any(alert.kind == "drift" for alert in state.alerts)
        return drifting if _STRAY_FILE in state.files and not alerted else on_track


def _viewer_has_written(messages: Messages) -> bool:
    """Whether the user has sent a message since the agent's last reply."""
    last = max((n for n, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    return any(m["role"] == "user" and m["content"].startswith(_FROM_VIEWER) for m in messages[last:])


def _off_script(state: State) -> bool:
    lost = any(task.status in ("failed", "cancelled") for task in state.tasks.values())
    return lost or bool(state.team_check and not state.team_check.passed)
