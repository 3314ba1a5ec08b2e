"""What the owner and a worker say to each other. Both run the same Crew, so this is no stored format."""

from typing import Literal

from msgspec import Raw, Struct

from crew.protocols import events as ev
from crew.protocols.records import Agent, Result
from crew.protocols.threads import Thread
from crew.roles.command import Recovery
from crew.workspace.tracker import Change

Recordable = ev.CommandStarted | ev.Checked | ev.LinksSeen | ev.ContextSwitched  # by a worker


class Message(Struct, frozen=True, tag=True):
    pass


class Position(Struct, frozen=True):
    """Where a conversation stands. The effects travel apart from it, under their own types."""

    thread: Thread
    effects: list[ev.AnyEvent]


# From the owner


class Hello(Message, frozen=True):
    """The rules of the workspace. Paths in it are relative."""

    protect: list[str]
    own_files: list[str]
    hidden: list[str]
    sandbox: str
    network: bool
    executes: bool  # whether the team needs the sandbox


class Start(Message, frozen=True):
    agent: Agent
    guarded: list[str]
    at_home: dict[str, Recovery]  # the commands that the owner runs
    position: Position


class Reply(Message, frozen=True):
    position: Position
    value: Raw
    error: str | None


class Interrupt(Message, frozen=True):
    call: str


class Stop(Message, frozen=True):
    pass


Order = Start | Reply | Interrupt | Stop


# From a worker: the calls of a `AgentContext`


class AskModel(Message, frozen=True):
    pass


class Record(Message, frozen=True):
    event: Recordable


class Forward(Message, frozen=True):
    """Run the current call, and conclude it."""


class AskPerson(Message, frozen=True):
    kind: Literal["approval", "question"]
    text: str


class KnownLinks(Message, frozen=True):
    pass


class Review(Message, frozen=True):
    summary: str


class Conclude(Message, frozen=True):
    result: Result


# From a worker: the calls of a `Source`


class News(Message, frozen=True):
    pass


class Fetch(Message, frozen=True):
    versions: list[str]


class Upload(Message, frozen=True):
    contents: list[bytes]


class Write(Message, frozen=True):
    changes: list[Change]


class HandIn(Message, frozen=True):
    changes: list[Change]


class Settle(Message, frozen=True):
    pass


class Fitness(Message, frozen=True):
    """The answer to `Hello`, and a worker's last word if it fails later."""

    fault: str


Request = (
    AskModel | Record | Forward | AskPerson | KnownLinks | Review | Conclude
    | News | Fetch | Upload | Write | HandIn | Settle | Fitness
)  # fmt: skip
