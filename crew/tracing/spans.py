"""A run's events, folded into spans: the run, its conversations, and their model calls and commands."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Span, SpanKind, StatusCode, Tracer, set_span_in_context

from crew.models.loose_json import encode
from crew.protocols import events as ev
from crew.protocols.records import Cost
from crew.protocols.state import State
from crew.protocols.threads import Thread
from crew.teamfile.schema import LOCAL, ModelSpec

Attributes = dict[str, Any]  # named as in OpenTelemetry's conventions for generative AI

_MEDIA = ("image", "transcription")


@dataclass(slots=True)
class _Conversation:
    span: Span
    command: Span | None = None
    answered: tuple[Span, int] | None = None  # a call that has ended, kept for the reply that follows it


class Spans:
    def __init__(self, tracer: Tracer, models: Mapping[str, ModelSpec], with_text: bool) -> None:
        self._tracer, self._with_text = tracer, with_text
        self._models = models
        self._run: Span = INVALID_SPAN
        self._conversations: dict[str, _Conversation] = {}
        self._calls: dict[int, Span] = {}
        self._now = 0

    def observe(self, event: ev.Event, state: State) -> None:
        if isinstance(event, ev.Posted):  # it may have come while no process ran
            return
        resumed = isinstance(event, ev.RunResumed) and not self._run.is_recording()  # by a message at the very end
        first, self._now = not self._now, max(self._now, round(event.time * 1000) * 1_000_000)
        if first or resumed:  # not always a start: the service records that itself, before the run begins
            self._begin_run(state)
        thread = state.threads.get(event.thread)
        # A conversation's span begins with its first event here: it may be resumed, or taken up again.
        own = self._conversation(thread, state) if thread and not thread.outcome else None
        if own:
            self._end_answered(own, event)
        match event:
            case ev.RunEnded():
                self._run.set_attribute("crew.status", event.status)
                self._add_text(self._run, _of_reply(ev.Replied(event.summary or event.reason)))
                self.close("" if event.status == "done" else event.status, event.reason)
            case ev.ThreadOpened() if own:
                self._add_text(own.span, _of_request(event.brief))
            case ev.ThreadClosed():
                rejected = bool(thread and thread.kind == "review" and not event.outcome.imposed)  # which is no error
                status = "done" if event.outcome.ok else "rejected" if rejected else "failed"
                self._end_conversation(event.thread, status, event.outcome.text, event)
            case ev.TaskEnded():
                self._end_conversation(state.tasks[event.task].thread, event.status, event.summary, event)
            case ev.CallStarted():
                self._begin_call(event, own)
            case ev.CallEnded():
                self._end_call(event, own)
            case ev.Replied() if own and thread:
                self._begin_command(own, thread)
            case ev.CommandFinished() if own and thread:
                self._end_command(own, event)
                self._begin_command(own, thread)
            case ev.Checked():
                (own.span if own else self._run).add_event("crew.check", {"crew.passed": event.passed}, self._now)
            case ev.Alert():
                self._run.add_event("crew.alert", {"crew.alert": event.kind, "crew.task": event.task}, self._now)

    def close(self, error: str = "interrupted", cause: str = "") -> None:
        """End the run's span, and all that is still open in it."""
        while self._calls:
            self._end(self._calls.popitem()[1], "interrupted")
        for id in list(self._conversations):
            self._end_conversation(id, "interrupted")
        self._end(self._run, error, cause)
        self._run = INVALID_SPAN

    def _begin_run(self, state: State) -> None:
        started, resumed = state.started, state.accounts.total.tokens > 0
        about = {"gen_ai.agent.name": started.team, "crew.run": started.run, "crew.resumed": resumed}
        self._run = self._begin("invoke_workflow", started.team, INVALID_SPAN, about)
        self._add_text(self._run, _of_request(started.goal))
        for thread in state.threads.values():
            if thread.pending:  # a command that was cut off may record nothing more until it finishes
                self._conversation(thread, state)

    def _conversation(self, thread: Thread, state: State) -> _Conversation:
        if not (own := self._conversations.get(thread.id)):
            above = state.threads.get(thread.parent)
            if not above and thread.task and thread.task.parent:
                above = state.threads.get(state.tasks[thread.task.parent].thread)
            parent = self._run
            if above and not above.outcome:
                outer = self._conversation(above, state)
                parent = (thread.parent and outer.command) or outer.span
            about = {
                "gen_ai.agent.name": thread.agent,
                "gen_ai.conversation.id": f"{state.started.run}/{thread.id}",
                "crew.kind": thread.kind,
                "crew.task": thread.task_id,
            }
            own = self._conversations[thread.id] = _Conversation(
                self._begin("invoke_agent", thread.agent, parent, about)
            )
            self._begin_command(own, thread)
        return own

    def _end_conversation(self, id: str, status: str, text: str = "", event: ev.Event | None = None) -> None:
        if own := self._conversations.pop(id, None):
            self._end_answered(own, event)
            # One that ended itself never ran the rest of its last reply, and a span that is not ended is not sent.
            if own.command and not (event and event.thread == id):
                self._end(own.command, "interrupted")
            own.span.set_attribute("crew.status", status)
            if text:
                self._add_text(own.span, _of_reply(ev.Replied(text)))
            self._end(own.span, "" if status in ("done", "rejected") else status, text)

    def _begin_call(self, event: ev.CallStarted, own: _Conversation | None) -> None:
        operation = "generate_content" if event.model in _MEDIA else "chat" if event.thread else "embeddings"
        spec = self._models.get(event.model)
        parent = (own.command or own.span) if own else self._run
        about = _of_model(spec) if spec else {}
        self._calls[event.call] = self._begin(operation, spec.name if spec else "", parent, about, SpanKind.CLIENT)

    def _end_call(self, event: ev.CallEnded, own: _Conversation | None) -> None:
        span = self._calls.pop(event.call, INVALID_SPAN)
        if event.cost:
            span.set_attributes(_of_cost(event.cost))
        if own and not event.error:
            own.answered = span, self._now
        else:
            self._end(span, event.error and "model_error", event.error)

    def _end_answered(self, own: _Conversation, following: ev.Event | None) -> None:
        if own.answered:
            (span, ended), own.answered = own.answered, None
            if self._with_text and isinstance(following, ev.Replied):
                span.set_attributes(_of_reply(following))
            span.end(ended)

    def _begin_command(self, own: _Conversation, thread: Thread) -> None:
        """Commands that only read record no start, so each begins where the reply or the one before it ends."""
        if own.command or not thread.pending or not (call := thread.pending[0]).id:
            return
        name = call.name if re.fullmatch(r"[\w.-]{1,64}", call.name) else "unknown"  # a model may write anything
        about = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
        own.command = self._begin("execute_tool", name, own.span, about)
        if self._with_text:
            own.command.set_attribute("gen_ai.tool.call.arguments", encode(call.args).decode())

    def _end_command(self, own: _Conversation, event: ev.CommandFinished) -> None:
        span, own.command = own.command or INVALID_SPAN, None
        self._add_text(span, {"gen_ai.tool.call.result": event.text})
        self._end(span, "" if event.ok else "command_error")

    def _begin(
        self, operation: str, subject: str, parent: Span, about: Attributes, kind: SpanKind = SpanKind.INTERNAL
    ) -> Span:
        name, context = f"{operation} {subject}".strip(), set_span_in_context(parent, Context())
        about = {"gen_ai.operation.name": operation, **about}
        return self._tracer.start_span(name, context, kind, about, start_time=self._now)

    def _add_text(self, span: Span, text: Attributes) -> None:
        if self._with_text:
            span.set_attributes(text)

    def _end(self, span: Span, error: str = "", cause: str = "") -> None:
        if error:
            span.set_attribute("error.type", error)
            span.set_status(StatusCode.ERROR, cause if self._with_text else None)  # a cause may quote a prompt
        span.end(self._now)


def _of_model(spec: ModelSpec) -> Attributes:
    """`gen_ai.provider.name` is the API's name, and `server.address` says which server offers it."""
    if spec.name.startswith(LOCAL):
        return {"gen_ai.request.model": spec.name, "gen_ai.provider.name": "crew.embedded"}
    about: Attributes = {"gen_ai.request.model": spec.name, "gen_ai.provider.name": "openai"}
    with suppress(ValueError):  # a port may be mistyped, or still a variable
        if (url := urlsplit(spec.base_url)).hostname:
            about |= {"server.address": url.hostname, "server.port": url.port or (80 if url.scheme == "http" else 443)}
    return about


def _of_cost(cost: Cost) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": cost.input_tokens,
        "gen_ai.usage.output_tokens": cost.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": cost.cached_tokens,
        "crew.usd": cost.usd,
    }


def _of_request(text: str) -> Attributes:
    return {"gen_ai.input.messages": encode([{"role": "user", "parts": [{"type": "text", "content": text}]}]).decode()}


def _of_reply(reply: ev.Replied) -> Attributes:
    texts = {"reasoning": reply.reasoning, "text": reply.text}
    parts: list[Attributes] = [{"type": kind, "content": text} for kind, text in texts.items() if text]
    parts += [{"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args} for call in reply.calls]
    message = {"role": "assistant", "parts": parts, "finish_reason": "tool_call" if reply.calls else "stop"}
    return {"gen_ai.output.messages": encode([message]).decode()}
