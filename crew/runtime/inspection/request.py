"""One call's request as the model saw it, and its reply: derived from the journal, as the live run derived it."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from crew.memory.journal.runs import RunFolder
from crew.protocols.calls import CallStatus, ModelCall, fold_calls
from crew.protocols.conversation import ToolResult, Turn, images_in
from crew.protocols.errors import CrewError
from crew.protocols.events import Compacted, Event, Replied
from crew.protocols.prompts import Prompt
from crew.protocols.text import one_line, printable
from crew.roles.catalog import prompt_text
from crew.runtime.compaction import steps_to_summarise
from crew.runtime.inspection.replay import REBUILT_PROMPT, Replay, masked_entries

_REBUILT_SUMMARY = "This summary's request was not recorded. It is rebuilt, and its steps may have been cut shorter."
_NO_REPLY: dict[CallStatus, str] = {
    "running": "The model has not answered yet.",
    "failed": "The call failed.",
    "unusable": "The reply was cut off, empty or otherwise unusable, and was not kept.",
    "interrupted": "No reply was kept: the call was cancelled, or what came back was unusable.",
    "withdrawn": "The request was withdrawn before it was sent, as when a message arrives.",
}


@dataclass(frozen=True, slots=True)
class SeenCall:
    call: ModelCall
    prompt: Prompt | None = None  # None for a call that is no part of a conversation
    turns: list[Turn] = field(default_factory=list)
    rebuilt: str = ""  # what the journal did not hold, in words

    @property
    def reply(self) -> Replied | None:
        answer = self.call.answer
        return Replied(answer.summary) if isinstance(answer, Compacted) else answer

    def as_json(self) -> dict[str, Any]:
        request = self.prompt and {
            "system": self.prompt.system,
            "tools": self.prompt.tools,
            "messages": [_message(turn) for turn in self.turns],
        }
        reply = _message(self.reply) if self.reply else None
        more = {"copied": self.call.copied, "rebuilt": self.rebuilt, "request": request, "reply": reply}
        return self.call.as_json() | more


def seen_call(run: RunFolder, n: int) -> SeenCall:
    """Call number `n` of a run, with its request. Raises `CrewError` if there is none."""
    live, entries = run.live, masked_entries(run)
    calls = fold_calls(entries)[1]
    if not live:
        calls.abandon()
    if n not in calls:
        choice = f"Its calls are 1 to {max(calls)}: crew inspect {run.id}" if calls else "It has made none."
        raise CrewError(f"Run '{run.id}' has no call {n}. {choice}")
    call = calls[n]
    if call.purpose in ("command", "embedding"):
        return SeenCall(call)
    replay = Replay(event for seq, event in entries if seq < call.seq)
    thread = replay.state.threads[call.started.thread]
    transcript = replay.transcripts[thread.id]
    turns = transcript.turns(call.started.model)
    if prompted := call.prompted:
        return SeenCall(call, replay.prompts.named_by(prompted), [prompted.text] if prompted.text else turns)
    if call.purpose == "summary":
        steps = steps_to_summarise(transcript, _summarised_upto(call, entries), call.started.reserved.input_tokens)
        return SeenCall(call, Prompt(prompt_text("compaction"), ()), [steps], _REBUILT_SUMMARY)
    return SeenCall(call, replay.rebuilt_prompt(thread), turns, REBUILT_PROMPT)


def call_text(seen: SeenCall) -> str:
    """A call's cost, request and reply as plain text that is safe to print. Only Crew's own lines are not indented."""
    blocks = ["\n".join(_facts(seen))]
    blocks += (f"── {one_line(title, 70)} ──\n{textwrap.indent(text, '  ')}" for title, text in _sections(seen))
    return printable("\n\n".join(blocks))


def _summarised_upto(call: ModelCall, entries: list[tuple[int, Event]]) -> int:
    later = (event for seq, event in entries if seq > call.seq and event.thread == call.started.thread)
    return next(event.upto for event in later if isinstance(event, Compacted))


def _facts(seen: SeenCall) -> Iterator[str]:
    call, cost = seen.call, seen.call.cost
    who = [call.agent, call.task and f"task {call.task}", call.model, call.purpose if call.purpose != "step" else ""]
    yield f"Call {call.n}: {one_line(', '.join(filter(None, who)), 200)}"
    tokens = f"{cost.input_tokens:,} tokens in ({cost.cached_tokens:,} cached), {cost.output_tokens:,} out"
    yield f"${cost.usd:.4f}, {call.seconds:.1f} s, {tokens}"
    if call.estimated:
        yield "The server reported no usage, so these amounts are what was reserved."
    if call.copied:
        yield "It was copied by a fork: the other run paid for it."
    if not seen.prompt:
        yield "It is no part of a conversation, so only its cost was recorded."
    if images_in(seen.turns):
        yield "A model that cannot see was sent a note in place of each image."
    yield from textwrap.wrap(seen.rebuilt, 80)


def _sections(seen: SeenCall) -> Iterator[tuple[str, str]]:
    if seen.prompt:
        if tools := seen.prompt.tools:
            lines = (f"{tool['name']}: {tool['description']}\n  {_json(tool['parameters'])}" for tool in tools)
            yield f"commands on offer ({len(tools)})", "\n".join(lines)
        yield "system", seen.prompt.system
    names: dict[str, str] = {}
    for turn in seen.turns:
        if isinstance(turn, Replied):
            names = {call.id: call.name for call in turn.calls}
            yield "assistant", _said(turn)
        elif isinstance(turn, ToolResult):
            images = (f"[image: {image.media_type}, {image.width} by {image.height} pixels]" for image in turn.images)
            yield f"result of {names[turn.call]}" if turn.call else "user", "\n".join([turn.text, *images])
        else:
            yield "user", turn
    if reply := seen.reply:
        if reply.reasoning:
            yield "reply: reasoning", reply.reasoning
        yield "reply", _said(reply)
    elif why := _NO_REPLY.get(seen.call.status):
        yield "no reply", f"{why} {seen.call.error}".strip()


def _said(reply: Replied) -> str:
    lines = [reply.text] if reply.text else []
    for call in reply.calls:
        lines.append(f"→ {call.name}" + (f" (unreadable arguments: {call.problem})" if call.problem else ""))
        for name, value in call.args.items():
            text = value if isinstance(value, str) else _json(value)
            lines.append(
                f"  {name}:\n{textwrap.indent(text.rstrip(), '    ')}" if "\n" in text else f"  {name}: {text}"
            )
    return "\n".join(lines)


def _message(turn: Turn) -> dict[str, Any]:
    if isinstance(turn, Replied):
        calls = [{"id": call.id, "name": call.name, "arguments": call.args} for call in turn.calls]
        return {"role": "assistant", "content": turn.text, "reasoning": turn.reasoning, "tool_calls": calls}
    if isinstance(turn, ToolResult):
        sender = {"role": "tool", "tool_call_id": turn.call} if turn.call else {"role": "user"}
        return sender | {"content": turn.text, "images": msgspec.to_builtins(turn.images)}
    return {"role": "user", "content": turn}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
