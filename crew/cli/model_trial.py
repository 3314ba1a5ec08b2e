"""How `crew doctor` tries a model: a tool call, streaming, the prompt cache and the context window."""

import time
import uuid
from collections.abc import Sequence

from crew.models.endpoint import Endpoint
from crew.models.model import Model
from crew.models.prompt_watch import CACHE_ADVICE, CACHED_FROM, should_cache
from crew.models.provider import Adapted, Exhausted, Fault, Overflow, Transient
from crew.models.windows import RAISE_WINDOW, stated_window
from crew.protocols.conversation import Completion, Request, Tool
from crew.protocols.spending import Spend
from crew.roles.catalog import BUILTINS
from crew.teamfile.schema import LOCAL

Finding = tuple[str, bool, str]  # the part, whether it works, and what was seen or what to do

_HEADERS = {"X-Crew-Run": "doctor", "X-Crew-Agent": "doctor"}
_PADDING_WORDS = CACHED_FROM + 500  # each is at least one token
_SMALLEST_USEFUL_WINDOW = 8192


async def try_model(endpoint: Endpoint) -> list[Finding]:
    """Makes at most three paid calls."""
    trial, spec = _Trial(Model(endpoint)), endpoint.spec
    try:
        found = [await trial.tool_call()]
        if not spec.name.startswith(LOCAL):  # Crew runs that server itself, and a long prompt takes minutes on a CPU
            found += await trial.long_prompt()
    except Fault as fault:
        found = [("", False, str(fault))]
    finally:
        await trial.model.provider.aclose()
    found += [trial.cost()] if trial.spent.calls else []
    return [(f"model {endpoint.entry}{part and ', '}{part}", works, text) for part, works, text in found]


class _Trial:
    def __init__(self, model: Model) -> None:
        self.model, self.spent = model, Spend()
        self._endpoint = model.endpoint
        self._pieces = 0  # of streamed text

    async def tool_call(self) -> Finding:
        started, tools = time.monotonic(), [BUILTINS["task_complete"].tool]
        reply = await self._ask("You act through commands.", "Call task_complete with the summary 'ready'.", tools)
        seen = f"{self._endpoint.spec.name} answered in {time.monotonic() - started:.1f} s"
        if reply.calls:
            return "", True, f"{seen} and called a command"
        if reply.cut_off:
            return "", False, f"{seen}, but was cut off. Set `reasoning: low`, or raise `max_output_tokens`."
        return "", False, f"{seen}, but called no command. If it has no tool calling, set `tool_calls: json`."

    async def long_prompt(self) -> list[Finding]:
        """Sends one prompt twice. It begins with a new word, so that only this trial can have cached it."""
        words = min(_PADDING_WORDS, self.model.room * 3 // 4)
        system = f"Trial {uuid.uuid4().hex}. Ignore this padding:{' one two three four' * (words // 4)}"
        self._pieces = 0
        try:
            await self._ask(system, "Count from 1 to 12, in words.")
            streaming = self._streaming()
            again = await self._ask(system, "Count from 1 to 12, in words.")
        except Transient as fault:
            return [("streaming and caching", fault.shared, f"not tried. {fault}"), await self._window()]
        except Overflow as fault:
            return [("window", False, f"{fault}{f' It takes {fault.window:,} tokens.' if fault.window else ''}")]
        except Fault as fault:
            return [("window", False, f"a prompt of {words:,} words failed. {fault}")]
        read = again.usage.input_tokens if again.usage else words
        if read < words * 0.9 and not await stated_window(self._endpoint):
            text = f"the server counted {read:,} tokens in a prompt of {words:,} words, so it may cut prompts."
            return [streaming, ("window", False, f"{text} {RAISE_WINDOW}, and set `context_tokens` to match.")]
        return [streaming, self._caching(again), await self._window()]

    def cost(self) -> Finding:
        text = f"these trials took {self.spent.tokens:,} tokens"
        if self._endpoint.pricing or self.spent.usd:
            return "cost", True, f"{text}, ${self.spent.usd:.4f}"
        return "cost", True, f"{text}. The price is unknown: set `price` to limit dollars."

    def _streaming(self) -> Finding:
        if not self._endpoint.spec.stream:
            return "streaming", True, "off, so `timeout_seconds` must cover a whole reply"
        if self._pieces > 1:
            return "streaming", True, f"a reply came in {self._pieces} pieces"
        return "streaming", True, "not seen. If long replies time out, raise `timeout_seconds`."

    def _caching(self, again: Completion) -> Finding:
        if again.usage and again.usage.cached_tokens:
            return "caching", True, f"{again.usage.cached_tokens:,} of {again.usage.input_tokens:,} tokens were reused"
        if not should_cache(self._endpoint):
            return "caching", True, "none reported, and none expected of this model"
        if "claude" in self._endpoint.spec.name.lower():
            return "caching", False, f"a repeated prompt was billed in full. {CACHE_ADVICE}"
        return "caching", True, f"not seen, though an automatic cache can miss once. {CACHE_ADVICE}"

    async def _window(self) -> Finding:
        assumed, stated = self._endpoint.context_tokens, await stated_window(self._endpoint)
        if not stated:
            return (
                "window",
                True,
                f"taken as {assumed:,} tokens, as the server states none. Set `context_tokens` if less.",
            )
        text = f"the server takes {stated:,} tokens"
        if stated < _SMALLEST_USEFUL_WINDOW:
            return "window", False, f"{text}, too few for most tasks. {RAISE_WINDOW}."
        if stated < assumed and self._endpoint.spec.provider != "ollama":  # a run asks Ollama by itself
            return "window", False, f"{text}, not {assumed:,}. Set `context_tokens: {stated}` on the model."
        return "window", True, text

    async def _ask(self, system: str, text: str, tools: Sequence[Tool] = ()) -> Completion:
        model = self.model
        while True:
            limit = min(model.output_limit, 2048)
            prepared = model.provider.prepare(Request(system, [text], tuple(tools), limit, _HEADERS))
            worst = model.worst_case(prepared.size, limit)
            try:
                completion = await prepared.send(self._count_piece)
            except Fault as fault:
                if (cost := model.meter.charge(fault.usage)) and cost.tokens:
                    self.spent.add(cost, confirmed=True)
                if isinstance(fault, Adapted):
                    continue
                if isinstance(fault, Exhausted) and model.ask_for_less(fault, worst, model.window):
                    continue
                raise
            self.spent.add(model.meter.charge(completion.usage) or worst, confirmed=bool(completion.usage))
            return completion

    def _count_piece(self, kind: str, text: str) -> None:
        self._pieces += kind != "status"
