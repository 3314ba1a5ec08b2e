"""A run in Harbor's Agent Trajectory Interchange Format: a trajectory for each conversation, nested in the first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from crew.memory.journal.runs import RunFolder
from crew.protocols import events as ev
from crew.protocols.calls import ModelCall, fold_calls, total
from crew.protocols.prompts import Prompt
from crew.protocols.threads import Thread
from crew.protocols.transcript import told_text
from crew.runtime.inspection.replay import REBUILT_PROMPT, Replay, masked_entries

Json = dict[str, Any]


@dataclass(slots=True)
class _Trajectory:
    thread: Thread | None  # None for the run itself, when no one conversation leads it
    steps: list[Json] = field(default_factory=list)
    children: list["_Trajectory"] = field(default_factory=list)
    calls: list[ModelCall] = field(default_factory=list)
    tries: list[ModelCall] = field(default_factory=list)  # the calls that no step accounts for yet
    prompt: Prompt | None = None
    rebuilt: bool = False
    results: list[Json] = field(default_factory=list)  # those of its last reply
    started: list[Json] = field(default_factory=list)  # references to the conversations that its command has opened

    def own_calls(self) -> Iterator[ModelCall]:
        """With those of the trajectories inside it, and without those that a fork copied."""
        yield from (call for call in self.calls if not call.copied)
        for child in self.children:
            yield from child.own_calls()


def trajectory(run: RunFolder) -> Json:
    return _Export(run).document()


class _Export:
    def __init__(self, run: RunFolder) -> None:
        live, self._entries = run.live, masked_entries(run)
        self._final, self._calls = fold_calls(self._entries)
        if not live:
            self._final.mark_dead()
            self._calls.abandon()
        self._run, self._replay, self._version = run.id, Replay(), metadata.version("crew-teams")
        self._steps: list[Json] = []
        self._by_thread = {id: _Trajectory(thread) for id, thread in self._final.threads.items()}
        outer = [thread for thread in self._final.threads.values() if not thread.parent]
        first = self._final.lead or (outer[0] if len(outer) == 1 else None)
        self._root = self._by_thread[first.id] if first else _Trajectory(None)

    def document(self) -> Json:
        for _, event in self._entries:
            self._replay.apply(event)
            self._apply(event, self._by_thread.get(event.thread, self._root))
        state, forked = self._final, self._calls.forked
        about = {"goal": state.started.goal, "team": state.started.team, "status": state.status}
        origin = {"forked_from": {"run": forked.run, "call": forked.call}} if forked else {}
        return self._json(self._root) | {"extra": about | origin}

    def _apply(self, event: ev.Event, own: _Trajectory) -> None:
        match event:
            case ev.RunStarted() if not own.thread:
                self._add(own, event, "user", event.goal)
            case ev.ThreadOpened():
                self._open(event, own)
            case ev.CallStarted() if (call := self._calls[event.call]).status != "withdrawn":
                own.calls.append(call)
                if call.purpose in ("step", "summary"):
                    own.tries.append(call)
                if call.purpose == "step":
                    self._prompt(event, own)
            case ev.Replied():
                self._reply(event, own)
            case ev.CommandFinished():
                exchange = self._replay.transcripts[event.thread].exchanges[-1]
                text = exchange.step(len(exchange.results) - 1).result
                result = {"source_call_id": event.call, "subagent_trajectory_ref": own.started}
                own.results.append({"content": text} | _present(result))
                own.started = []
            case ev.Noted():
                self._add(own, event, "system", told_text(event))
            case ev.MessagesRead() if event.thread in self._by_thread:
                for id in event.ids:
                    self._add(own, event, "user", told_text(self._replay.state.mail.messages[id]))
            case ev.Compacted():
                self._compact(event, own)
            case ev.Forked():
                for step in self._steps:
                    step["is_copied_context"] = True

    def _open(self, event: ev.ThreadOpened, own: _Trajectory) -> None:
        attached = self._replay.transcripts[event.thread].attachments
        images = (f"[image: {each.name}]" for each in attached if each.image)
        self._add(own, event, "user", "\n".join([event.brief, *images]))
        if own is self._root:
            return
        parent, reference = self._by_thread.get(event.parent, self._root), {"trajectory_id": self._id(own)}
        parent.children.append(own)
        if event.parent and self._replay.state.threads[event.parent].pending:
            parent.started.append(reference)
        else:
            text = f"Crew opened a conversation with {event.agent}: {event.kind} {event.task}".strip()
            self._add(
                parent, event, "system", text, observation={"results": [{"subagent_trajectory_ref": [reference]}]}
            )

    def _prompt(self, event: ev.CallStarted, own: _Trajectory) -> None:
        prompt = self._replay.prompts.of(event.thread) or own.prompt
        if not prompt:
            prompt, own.rebuilt = self._replay.rebuilt_prompt(self._replay.state.threads[event.thread]), True
        if not own.prompt:  # it comes before the brief, though it is recorded after
            self._add(own, event, "system", prompt.system, timestamp=own.steps[0]["timestamp"])
            own.steps.insert(0, own.steps.pop())
        elif prompt.system != own.prompt.system:
            self._add(own, event, "system", prompt.system)
        own.prompt = prompt

    def _reply(self, event: ev.Replied, own: _Trajectory) -> None:
        tries, own.tries, own.results = own.tries, [], []
        calls = [{"tool_call_id": call.id, "function_name": call.name, "arguments": call.args} for call in event.calls]
        fields = {
            "model_name": tries and tries[-1].model,
            "reasoning_content": event.reasoning,
            "tool_calls": calls,
            "observation": {"results": own.results},
            "metrics": _metrics(tries),
            "llm_call_count": len(tries),
            "extra": {"calls": [call.n for call in tries]},
        }
        self._add(own, event, "agent", event.text, **_present(fields))

    def _compact(self, event: ev.Compacted, own: _Trajectory) -> None:
        tries = [call for call in own.tries if call.purpose == "summary"]
        own.tries = [call for call in own.tries if call.purpose != "summary"]
        extra = {
            "context_management": {"type": "compaction", "boundary": "replace"},
            "calls": [call.n for call in tries],
            "metrics": _metrics(tries),  # only an agent's step may have its own
        }
        observation = {"results": [{"content": event.summary}]}
        self._add(
            own, event, "system", "Earlier steps were summarised.", observation=observation, extra=_present(extra)
        )

    def _add(self, own: _Trajectory, event: ev.Event, source: str, message: str, **more: object) -> None:
        time = datetime.fromtimestamp(event.time, UTC).isoformat(timespec="milliseconds")
        own.steps.append(step := {"timestamp": time, "source": source, "message": message, **more})
        self._steps.append(step)

    def _id(self, own: _Trajectory) -> str:
        return f"{self._run}/{own.thread.id}" if own.thread else self._run

    def _json(self, own: _Trajectory) -> Json:
        if own.started:  # the command that opened them has no result
            own.results.append({"subagent_trajectory_ref": own.started})
        thread, cost = own.thread, total(own.own_calls()).cost
        agent = {
            "name": "crew",
            "version": self._version,
            "model_name": next((call.model for call in own.calls if call.purpose == "step"), ""),
            "tool_definitions": own.prompt and own.prompt.functions(),
            "extra": thread and _present({"agent": thread.agent, "kind": thread.kind, "task": thread.task_id}),
        }
        document = {
            "schema_version": "ATIF-v1.7",
            "session_id": self._run,
            "trajectory_id": self._id(own),
            "agent": _present(agent),
            "steps": [{"step_id": number, **step} for number, step in enumerate(own.steps, 1)],
            "notes": REBUILT_PROMPT if own.rebuilt else "",
            "final_metrics": {
                "total_prompt_tokens": cost.input_tokens,
                "total_completion_tokens": cost.output_tokens,
                "total_cached_tokens": cost.cached_tokens,
                "total_cost_usd": round(cost.usd, 10),
                "total_steps": len(own.steps),
            },
            "subagent_trajectories": [self._json(child) for child in own.children],
        }
        return _present(document)


def _metrics(calls: list[ModelCall]) -> Json:
    if not (paid := [call for call in calls if not call.copied]):
        return {}
    cost = total(paid).cost
    return {
        "prompt_tokens": cost.input_tokens,
        "completion_tokens": cost.output_tokens,
        "cached_tokens": cost.cached_tokens,
        "cost_usd": round(cost.usd, 10),
    }


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
