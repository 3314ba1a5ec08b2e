"""The scripted model, which keeps its own bill and can misbehave.

Each reply follows from the conversation alone, as a model's would. It carries a serial number, by which it can be
found in the journal and in later requests.
"""

from dataclasses import dataclass
from random import Random

import anyio
import msgspec

from crew.models import model
from crew.models.provider import Overflow, Transient
from crew.protocols.conversation import Completion, Request, ToolResult
from crew.protocols.events import Replied
from crew.protocols.records import Call, Cost
from crew.runtime import tokens
from tests.simulation.clock import CLOCK, Died

PRICE = {"input": 1, "output": 4}  # for a million tokens
_OUTPUT_TOKENS = 60


@dataclass(frozen=True)
class Step:
    """A command in a script. The model gives it again until it works, unless it is meant to be `refused`."""

    name: str
    args: dict
    refused: bool = False


@dataclass
class Seen:
    """One request, and the step that it was answered with."""

    request: Request
    text: str
    serial: int
    usd: float = 0.0
    step: Step | None = None

    def __post_init__(self):
        headers = self.request.headers
        self.run, self.agent, self.task = (headers.get(f"X-Crew-{name}", "") for name in ("Run", "Agent", "Task"))
        replies = [turn for turn in self.request.turns if isinstance(turn, Replied)]
        self.follows = serial_of(replies[-1]) if replies else None


def serial_of(reply):
    return int(reply.text.removeprefix("Reply "))


class Provider:
    def reset(self, seed, decide, fault_rate):
        """`decide` gives the next step for a `Seen`, or the text of a summary."""
        self._random, self._decide, self._fault_rate = Random(f"provider {seed}"), decide, fault_rate
        self.seen, self.faults, self._spoiled = [], 0, set()

    async def send(self, request, text, window, listener):
        if CLOCK.dead:
            raise Died
        self.seen.append(seen := Seen(request, text, len(self.seen)))
        usage, random = Cost(0, len(text) // 4, _OUTPUT_TOKENS), self._random
        fault = random.choice(self._faults(seen)) if random.random() < self._fault_rate else ""
        self.faults += bool(fault)
        if usage.input_tokens > window:
            raise Overflow("The request is too long.", Cost(), window)
        if fault not in ("500", "429"):  # an aborted call is billed too
            seen.usd = (usage.input_tokens * PRICE["input"] + usage.output_tokens * PRICE["output"]) / 1e6
        await anyio.sleep(random.random() ** 2 / 10)
        if fault in ("500", "429"):
            raise Transient(f"HTTP {fault}", Cost(), retry_after=0.05 * (fault == "429"), shared=fault == "429")
        listener("text", "Reply")
        await anyio.sleep(CLOCK.delay())
        if fault == "broken stream":
            raise Transient("The stream broke.", None)
        if fault in ("empty", "cut off"):
            self._spoiled.add((seen.agent, seen.task, seen.follows))
            return Completion(usage=usage, cut_off=fault == "cut off")
        billed = None if fault == "no usage" else usage
        if isinstance(step := self._decide(seen), str):
            return Completion(step, usage=billed)
        seen.step = step
        args = step.args | ({"command": f"{step.args['command']} #{seen.serial}"} if step.name == "shell" else {})
        return Completion(f"Reply {seen.serial}", calls=(Call(f"call{seen.serial}", step.name, args),), usage=billed)

    def _faults(self, seen):
        useless = seen.request.tools and (seen.agent, seen.task, seen.follows) not in self._spoiled
        return ["500", "429", "broken stream", "no usage", *(["empty", "cut off"] if useless else [])]

    def steps_taken(self, seen):
        """Those of a conversation that need not be given again."""
        results = (turn for turn in seen.request.turns if isinstance(turn, ToolResult))
        steps = ((self.seen[int(result.call.removeprefix("call"))].step, result.ok) for result in results)
        return [step for step, ok in steps if ok or step.refused]


PROVIDER = Provider()


class _Connection:
    def __init__(self, endpoint):
        self._window = endpoint.spec.context_tokens

    def prepare(self, request):
        text = msgspec.json.encode([request.system, [tool.name for tool in request.tools], request.turns]).decode()
        return _Prepared(request, text, self._window, len(text))

    async def aclose(self):
        pass


@dataclass(frozen=True)
class _Prepared:
    request: Request
    text: str
    window: int
    size: int
    image_tokens = 0

    async def send(self, listener):
        return await PROVIDER.send(self.request, self.text, self.window, listener)


def install():
    """For good, so only in a process of its own."""
    model.connect = _Connection
    tokens._load = lambda: None  # a vocabulary would arrive in real time
