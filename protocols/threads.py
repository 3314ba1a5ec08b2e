"""The state of a task, and of a conversation (a thread)."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from crew.protocols.events import Event, Message, Retried
from crew.protocols.records import Awaited, Call, Outcome, OwedOutput, Task, TaskStatus, ThreadKind

E = TypeVar("E", bound=Event)
Activity = Literal["thinking", "running", "waiting", "idle"]


@dataclass(slots=True)
class Edit:
    """One change to a file by a task."""

    clock: int  # as in `State`
    before: str | None
    after: str | None
    authors: list[str]  # several if their commands ran at once


@dataclass(slots=True)
class TaskState:
    task: Task
    position: tuple[int, ...]  # plan order; a part sorts straight after its parent
    status: TaskStatus = "pending"
    summary: str = ""
    output: Any = None  # as in `TaskEnded`
    skipped: bool = False
    thread: str = ""
    parts: list[str] = field(default_factory=list)
    originals: dict[str, str | None] = field(default_factory=dict)  # each changed file's version before the task
    replans: int = 0  # how many earlier tasks had this id
    failures: list[Retried] = field(default_factory=list)  # its earlier attempts
    check_passed: bool = False
    weakened: str = ""  # how the pass of its check was weakened, as a sentence for a model
    review: Outcome | None = None  # the critic's latest
    instructions: dict[str, str] = field(default_factory=dict)  # those that it was given for subfolders, by folder
    began_at: float = 0.0  # in Unix time
    # By the state's `clock`:
    began: int = 0
    ended: int = 0
    edited: int = 0  # when it last changed a file
    read: dict[str, int] = field(default_factory=dict)  # when it last read each file

    @property
    def open(self) -> bool:
        return self.status in ("pending", "running")

    @property
    def settled(self) -> bool:
        """Whether those that need it can go on."""
        return self.status == "done" or self.skipped

    @property
    def approved(self) -> bool:
        return bool(self.review and self.review.ok)

    @property
    def verified(self) -> str:
        """What Crew established about a task that is done."""
        proofs = {
            "outputs exist": bool(self.task.outputs),
            "check passed but weakened" if self.weakened else "check passed": self.check_passed,
            "critic approved": self.approved,
        }
        proved = ", ".join(proof for proof, holds in proofs.items() if holds) or "on its own word"
        return proved if self.task.check else f"{proved}; no check"


@dataclass(slots=True)
class Thread:
    """One conversation of one agent. Its messages are in a `Transcript`."""

    id: str
    agent: str
    kind: ThreadKind
    task: Task | None = None  # the task that it works on, reviews or answers for
    parent: str = ""
    model: str = ""  # the entry that serves it, if that is not its agent's
    owes: OwedOutput | None = None
    activity: Activity = "idle"
    awaits: Awaited | None = None
    pending: list[Call] = field(default_factory=list)  # the last reply's calls that have no result yet
    started: bool = False  # the first pending call may have had its effect
    started_at: int = 0  # by the state's `clock`
    effects: list[Event] = field(default_factory=list)  # what that call has recorded so far
    inbox: list[Message] = field(default_factory=list)  # read by another conversation, and due here too
    unanswered: list[Message] = field(default_factory=list)  # from a person, and read since the last reply
    seen: dict[str, str] = field(default_factory=dict)
    parts_read: dict[str, list[tuple[int, int]]] = field(default_factory=dict)  # of files seen only in part: lines
    instructed: set[str] = field(default_factory=set)  # the subfolders whose AGENTS.md it has been given
    briefed: tuple[str, ...] = ()  # the files that its brief showed
    remark: str = ""  # the last thing that it said beside its commands
    steps: int = 0
    setbacks: int = 0
    empty_handed: int = 0  # replies with no command, when nothing had changed and the check passed anyway
    unclear: bool = False  # the last reply was the first of those, so it may mean "done" or "I could not"
    resting: bool = False
    context: str = ""
    outcome: Outcome | None = None
    # While a task is handed in, and its check has failed:
    unfinished: list[str] = field(default_factory=list)  # some of the files that teammates are still changing
    suspects: list[str] = field(default_factory=list)  # the tasks to wait for, before the check runs again
    waited_for: list[str] = field(default_factory=list)  # all the suspects so far

    @property
    def task_id(self) -> str:
        return self.task.id if self.task else ""

    def note_read(self, seen: dict[str, str], part: tuple[int, int] | None) -> None:
        for path, version in seen.items():
            if part is None:
                self.parts_read.pop(path, None)
            elif self.seen.get(path) != version:
                self.parts_read[path] = [part]
            elif path in self.parts_read:
                self.parts_read[path].append(part)
            self.seen[path] = version

    def did(self, kind: type[E]) -> list[E]:
        """What the current call has recorded already, so that it is not done twice after a crash."""
        return [event for event in self.effects if isinstance(event, kind)]
