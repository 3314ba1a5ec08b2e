"""Messages between the run's process and a worker. Both run the same Crew, so this is not a stored format."""

from typing import Literal

from msgspec import Raw, Struct

from crew.protocols import events as ev
from crew.protocols.records import Agent, Result
from crew.protocols.threads import Thread
from crew.roles.command import Recovery
from crew.workspace.tracker import Change

# The events that a worker may record.
Recordable = ev.CommandStarted | ev.Checked | ev.LinksSeen | ev.ContextSwitched | ev.Warned


class Message(Struct, frozen=True, tag=True):
    pass


class ThreadState(Struct, frozen=True):
    """The current state of a conversation. Its effects are a separate field, so they decode to their own types."""

    thread: Thread
    effects: list[ev.AnyEvent]


# From the run's process


class Hello(Message, frozen=True):
    """The first message to a worker: the rules of the workspace, with paths relative to it."""

    protect: list[str]
    own_files: list[str]
    hidden: list[str]
    sandbox: str
    network: bool | list[str]
    executes: bool  # whether the team needs the sandbox
    read: list[str]
    env: dict[str, str]
    memory_mb: int | None


class Start(Message, frozen=True):
    agent: Agent
    guarded: list[str]
    forwarded: dict[str, Recovery]  # the commands that run in the run's process
    state: ThreadState
    hooked: bool = False  # whether the team has hooks, which run there too


class Reply(Message, frozen=True):
    state: ThreadState
    value: Raw
    error: str | None


class Interrupt(Message, frozen=True):
    call: str


class Stop(Message, frozen=True):
    pass


ToWorker = Start | Reply | Interrupt | Stop


# From a worker: the calls of an `AgentContext`


class AskModel(Message, frozen=True):
    pass


class Record(Message, frozen=True):
    event: Recordable


class Forward(Message, frozen=True):
    """Run the current call, and conclude it."""


class BeforeCommand(Message, frozen=True):
    pass


class AfterCommand(Message, frozen=True):
    result: Result


class AskPerson(Message, frozen=True):
    kind: Literal["approval", "question"]
    text: str


class KnownLinks(Message, frozen=True):
    pass


class Review(Message, frozen=True):
    summary: str


class Conclude(Message, frozen=True):
    result: Result


# From a worker: file transfers, which `FileSync` answers


class Pull(Message, frozen=True):
    pass


class Fetch(Message, frozen=True):
    versions: list[str]


class Upload(Message, frozen=True):
    contents: list[bytes]


class Write(Message, frozen=True):
    changes: list[Change]


class Push(Message, frozen=True):
    changes: list[Change]


class Settle(Message, frozen=True):
    pass


class WorkerStatus(Message, frozen=True):
    """A worker's answer to `Hello`, sent again if it fails later. An empty `fault` means that it is ready."""

    fault: str


Request = (
    AskModel | Record | Forward | BeforeCommand | AfterCommand | AskPerson | KnownLinks | Review | Conclude
    | Pull | Fetch | Upload | Write | Push | Settle | WorkerStatus
)  # fmt: skip
