"""Everything that can happen in a run. A journal is a list of these, and is a stored format: only add to it."""

import re
import secrets
import time
from typing import Any, Literal

from msgspec import Struct, field

from crew.protocols.records import (
    Agent,
    Attachment,
    Awaited,
    Budget,
    Call,
    Cost,
    Image,
    Outcome,
    OwedOutput,
    RunStatus,
    Task,
    TaskStatus,
    ThreadKind,
)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=_snake_case):
    time: float = field(default_factory=lambda: round(time.time(), 3))
    thread: str = ""  # the conversation that it belongs to, or that caused it


# The run


class RunStarted(Event, frozen=True):
    run: str
    goal: str
    workspace: str
    team: str
    budget: Budget
    setup: dict[str, Any] = {}  # the run's own copy of its team, without secrets
    secret_names: tuple[str, ...] = ()  # environment variables whose values must never be recorded
    branch: str = ""  # the branch to create when the run is done; the workspace is then a private copy
    checkout: str = ""  # the folder that it is a copy of
    attachments: tuple[Attachment, ...] = ()


class RunResumed(Event, frozen=True):
    pass


class Forked(Event, frozen=True):
    """The events before this one are copied from another run. This run's own spending and time start here."""

    run: str  # the other run
    call: int  # its first call that was not copied


class RunEnded(Event, frozen=True):
    status: RunStatus
    reason: str = ""
    summary: str = ""
    limit: str = ""  # the part of the budget that ran out: usd, tokens or minutes
    output: Any = None  # of a run that is done, and has a schema for it


class EngineChosen(Event, frozen=True):
    """Where tasks run from here on. A run that has none runs them in its own process."""

    engine: Literal["local", "dask"]
    scheduler: str = ""  # a Dask scheduler's address, or "" for a local cluster


class ModelsChanged(Event, frozen=True):
    """The run goes on with other settings for its models. The first two fields replace those of `RunStarted`."""

    setup: dict[str, Any]
    secret_names: tuple[str, ...]
    replaced: tuple[str, ...] = ()  # the entries that now stand for another model or server


class AgentJoined(Event, frozen=True):
    agent: Agent


class AgentLeft(Event, frozen=True):
    name: str


class Alert(Event, frozen=True, omit_defaults=False):
    kind: str  # loop, drift, replan, or notice for anything else that a person should know
    task: str
    text: str


class Warned(Event, frozen=True):
    """Something that a person should know before trusting the result."""

    text: str  # empty takes the warning with this key back
    key: str = ""  # a later warning with the same key replaces this one


class Branched(Event, frozen=True):
    """The run's work has been committed to this new branch."""

    name: str


class Undone(Event, frozen=True):
    """`crew undo` has taken the run's changes back."""

    left: tuple[str, ...] = ()  # what it could not take back
    partial: bool = False  # only some files or one task were asked for, and other changes remain


# How things stood before any work


class GitSeen(Event, frozen=True):
    """The git repository that the workspace is in."""

    branch: str  # the short name of the commit, if `detached`
    uncommitted: tuple[str, ...] = ()  # the first few paths, relative to the workspace
    uncommitted_count: int = 0
    detached: bool = False


class BaselineStarted(Event, frozen=True):
    """The team's check begins to run on a copy of the untouched workspace."""

    command: str


class BaselineEnded(Event, frozen=True):
    command: str
    passed: bool
    output: str
    ran: bool = True  # if not, `output` says what kept Crew from trying, and the run has no baseline


# What a person can post, from any process


class Posted(Event, frozen=True):
    pass


class Message(Posted, frozen=True, rename={"sender": "from"}):
    sender: str
    to: str  # an agent, a task, "all" or "human"
    text: str
    interrupt: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(6))


class Answered(Posted, frozen=True):
    id: str
    text: str


class BudgetSet(Posted, frozen=True):
    budget: Budget


class PauseSet(Posted, frozen=True):
    paused: bool


class StopAsked(Posted, frozen=True):
    pass


class CancelAsked(Posted, frozen=True):
    task: str
    replans: int | None = None  # as in `TaskState`, so that it cannot hit a task that has replaced the one meant


# Tasks


class Planned(Event, frozen=True):
    tasks: tuple[Task, ...]


class TaskEnded(Event, frozen=True):
    task: str
    status: TaskStatus
    summary: str
    output: Any = None  # as in `Outcome`
    skipped: bool = False  # it is cancelled because its `when` did not pass, and holds up no other task


class Retried(Event, frozen=True):
    """A task's attempt has failed and its changes are taken back. The task is pending again."""

    task: str
    reason: str
    tried: str  # what it did, for the next attempt to read
    left: tuple[str, ...] = ()  # some of the files that could not be taken back


class Decided(Event, frozen=True):
    """A choice that other tasks must agree with, such as a name or an interface."""

    task: str  # "" for the manager
    text: str


class Checked(Event, frozen=True):
    task: str  # "" for the team's own check
    command: str
    passed: bool
    output: str


class ProbeStarted(Event, frozen=True):
    """A check that has passed begins to run again, on a copy of the workspace with only part of the change."""

    command: str
    purpose: str  # which part, for a person to read


class Probed(Event, frozen=True):
    """What a check's pass is worth."""

    task: str  # "" for the team's own check
    command: str
    fingerprint: str  # of the command and the files, so that the same is not probed twice
    weakened: str = ""  # how, as a sentence
    refused: bool = False  # the tests concerned are protected, so the check has failed
    tested: bool = False  # the new tests fail on the old code
    doubt: bool = False  # the check could not be tried on a copy
    again: bool = False  # the team's check was weakened the last time too, and the manager was told


class FileChanged(Event, frozen=True):
    """Versions name contents in the run's store of files; None is no file."""

    path: str
    before: str | None
    after: str | None
    overlap: bool = False  # several commands were running, and it is recorded for each, though only one made it


class LinksSeen(Event, frozen=True):
    """Addresses that an agent fetched or found, and that a report may therefore cite."""

    urls: tuple[str, ...]
    opened: tuple[str, ...] = ()  # those whose page was read, or that the user gave


# Conversations


class ThreadOpened(Event, frozen=True):
    agent: str
    kind: ThreadKind
    brief: str
    task: str = ""
    parent: str = ""  # the conversation that waits for this one
    seen: dict[str, str] = {}  # the versions of the files that the brief shows
    model: str = ""  # the entry that serves it, if that is not its agent's
    owes: OwedOutput | None = None


class ThreadClosed(Event, frozen=True):
    """Ends a conversation. For a task's, it means that another attempt follows: `TaskEnded` ends the last."""

    outcome: Outcome


class Prompted(Event, frozen=True):
    """From here on, the conversation's requests have this system prompt and these commands.

    Each text is stored once: an event that leaves it out means the one that an earlier event gave under that digest.
    """

    system_digest: str
    tools_digest: str
    system: str | None = None
    tools: tuple[dict[str, Any], ...] | None = None
    text: str = ""  # if given, the requests are for a summary, and this is their one message


class Replied(Event, frozen=True):
    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    extra: dict[str, Any] = {}  # the provider's own fields, which go back to it
    model: str = ""  # the entry that wrote it, and alone understands `extra`


class CommandStarted(Event, frozen=True):
    """The first of the thread's pending calls is about to have its effect."""


class CommandFinished(Event, frozen=True):
    call: str  # "" after a reply that had no command
    text: str
    ok: bool = True
    setback: bool = False
    rest: bool = False
    seen: dict[str, str] = {}
    exit_code: int | None = None  # of a program that ran to its end; `ok` only if it is 0
    no_change: bool = False
    part: tuple[int, int] | None = None  # as in `Result`; (0, 0) if it is not known which lines
    whole: str = ""  # what `text` was cut from, unless that can be read from a file
    images: tuple[Image, ...] = ()


class Noted(Event, frozen=True):
    """A note from Crew to the agent."""

    kind: Literal["report", "advice", "reminder", "instructions", "board"]
    text: str
    folder: str = ""  # the one that `instructions` are for


class MessagesRead(Event, frozen=True):
    ids: tuple[str, ...]


class Compacted(Event, frozen=True):
    summary: str
    upto: int  # the summary stands for the entries before this one
    unread: tuple[str, ...] = ()  # the files whose text the conversation thereby no longer shows whole


class Dropped(Event, frozen=True):
    """Requests now have stubs in place of the bulky results and call arguments of the exchanges before `upto`."""

    upto: int
    unread: tuple[str, ...] = ()  # as in `Compacted`


class ImagesDropped(Event, frozen=True):
    """Requests no longer show the images in the results of the exchanges before `upto`."""

    upto: int


class Shortened(Event, frozen=True):
    """Requests now cut each text that the conversation has so far to `width` characters."""

    width: int
    unread: tuple[str, ...] = ()  # as in `Compacted`


class ContextSwitched(Event, frozen=True):
    name: str


class Waiting(Event, frozen=True):
    on: Awaited | None  # None when the wait is over


class Asked(Event, frozen=True):
    id: str
    kind: Literal["approval", "question"]
    agent: str
    text: str


# Money


class CallStarted(Event, frozen=True):
    call: int
    model: str
    reserved: Cost


class CallEnded(Event, frozen=True):
    call: int
    cost: Cost | None  # None if unknown: the call then counts at its reservation
    error: str = ""


AnyEvent = (
    RunStarted | RunResumed | Forked | RunEnded | EngineChosen | ModelsChanged | AgentJoined | AgentLeft | Alert
    | Warned | Branched | Undone
    | GitSeen | BaselineStarted | BaselineEnded
    | Message | Answered | BudgetSet | PauseSet | StopAsked | CancelAsked
    | Planned | TaskEnded | Retried | Decided | Checked | ProbeStarted | Probed | FileChanged | LinksSeen
    | ThreadOpened | ThreadClosed | Prompted | Replied | CommandStarted | CommandFinished | Noted | MessagesRead
    | Compacted | Dropped | ImagesDropped | Shortened | ContextSwitched | Waiting | Asked
    | CallStarted | CallEnded
)  # fmt: skip
