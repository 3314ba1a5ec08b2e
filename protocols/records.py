"""The values that events carry."""

from typing import Any, Literal

from msgspec import Struct

HUMAN = "human"
ALL = "all"

RunStatus = Literal["running", "done", "failed", "stopped"]
TaskStatus = Literal["pending", "running", "done", "failed", "cancelled"]
ThreadKind = Literal["lead", "task", "review", "reflection", "answer"]
Awaited = Literal["person", "message", "parts", "agent", "news", "budget", "slot"]


class Record(Struct, frozen=True, omit_defaults=True):
    pass


class Agent(Record, frozen=True):
    """A member of the team, with its role resolved into a prompt and command names."""

    name: str
    role: str  # a built-in role, or "" for an agent with only its own prompt
    prompt: str
    commands: tuple[str, ...]
    model: str = "default"
    count: int = 4
    writable: tuple[str, ...] | None = None  # None allows every path
    starter: str = ""  # for a helper, the agent that started it


class Budget(Record, frozen=True):
    usd: float
    tokens: int
    minutes: float
    steps_per_task: int


class Cost(Record, frozen=True):
    usd: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # the part of the input that came from the provider's cache

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class WebAccess(Record, frozen=True):
    allow_hosts: tuple[str, ...] = ()  # private hosts that agents may reach
    search_url: str = ""


class Call(Record, frozen=True):
    """A command that a model asked for."""

    id: str
    name: str
    args: dict[str, Any] = {}
    problem: str = ""  # why the arguments could not be read
    extra: dict[str, Any] = {}  # the provider's own fields, which go back to it


class Task(Record, frozen=True):
    """A task of an accepted plan, with its dependencies resolved."""

    id: str
    agent: str
    description: str
    needs: tuple[str, ...] = ()  # these must be done first
    behind: tuple[str, ...] = ()  # these write the same output, and must have ended first
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    check: str = ""
    template: str = ""
    schema: dict[str, Any] | None = None
    priority: float = 1.0
    parent: str = ""  # the task that this is a part of
    attempts: int = 0  # 0 leaves it to the team
    when: str = ""  # a command that must exit 0, or the task is skipped


class OwedOutput(Record, frozen=True):
    """The run's output, as one conversation is asked for it."""

    schema: dict[str, Any]
    required: bool  # if not, a later task may yet give it


class Outcome(Record, frozen=True):
    """How a conversation ended: a summary or a reason, an approval or a rejection."""

    ok: bool
    text: str
    imposed: bool = False  # decided by Crew, not by the agent
    output: Any = None  # the run's, from a conversation that owes it


class Image(Record, frozen=True):
    """An image as models are shown it."""

    version: str  # names its bytes in the run's store of files
    media_type: str
    width: int
    height: int

    @property
    def tokens(self) -> int:
        """About how much of a context window it takes."""
        return 85 + self.width * self.height // 750


class Attachment(Record, frozen=True):
    """A file that goes with the goal: a document or an image."""

    name: str
    version: str = ""  # names a document's text in the run's store of files
    image: Image | None = None


class Result(Record, frozen=True):
    """What a command gives back."""

    text: str
    ok: bool = True
    outcome: Outcome | None = None  # ends the conversation
    setback: bool = False  # the work was sent back
    rest: bool = False  # the manager waits for a report or a message
    seen: dict[str, str] = {}  # the versions of the files that were read
    exit_code: int | None = None  # of a program that ran to its end
    no_change: bool = False  # an edit that would have left its file as it is
    part: tuple[int, int] | None = None  # the first and last line shown of a file in `seen`, if that was not all of it
    images: tuple[bytes, ...] = ()  # image files, which the run's process reads, scales and stores


class Step(Record, frozen=True):
    """A command and its result, as the loop guard sees them."""

    tool: str
    args: Any
    result: str
    exit_code: int | None = None
