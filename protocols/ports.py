"""The interfaces through which the agent loop and its commands use the rest of Crew."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import Literal, Protocol

from crew.protocols.events import Checked, Event, FileChanged, Probed
from crew.protocols.records import Agent, Awaited, Call, Cost, Outcome, Record, Result, Task, WebAccess
from crew.protocols.secrets import Secrets
from crew.protocols.spending import Reservation
from crew.protocols.state import State
from crew.protocols.threads import Thread


class Refusal(Record, frozen=True):
    """Something that the sandbox did not let a command do."""

    key: str  # the same for refusals that the user need hear of only once
    text: str  # names the setting that would allow it


class Execution(Record, frozen=True):
    exit_code: int | None  # None after a timeout
    output: str  # both streams; the head and the tail of a long one
    refusals: tuple[Refusal, ...] = ()  # those that the user has not heard of yet


class JobState(Record, frozen=True):
    id: str
    running: bool
    execution: Execution  # so far; it has no exit code unless the job ended by itself


class Workspace(Protocol):
    """One conversation's view of the shared folder. A refusal is a `CommandError`."""

    @property
    def root(self) -> Path: ...

    def locate(self, path: str) -> str:
        """The path relative to the root, with links followed. Refuses one that is outside or hidden from agents."""

    def read(self, path: str, limit: int = ...) -> tuple[bytes, str]:
        """A file's contents and their version. Raises `TooLarge` for one of more than `limit` bytes."""

    def walk(self, path: str) -> Iterator[str]:
        """The files at or under a path that `.gitignore` does not hide."""

    async def change(self, contents: Mapping[str, bytes | None]) -> None:
        """Write files, or delete those given None, after recording the change. Obeys `protect` and `writable`."""

    async def update(self, path: str, edit: Callable[[bytes, str | None], bytes]) -> None:
        """Change a file to `edit(contents, version)`, with no other change in between. No file has no version."""

    async def move(self, path: str, to: str) -> None:
        """Change a file's path to one that is free."""

    async def settle(self, changes: Sequence[FileChanged]) -> None:
        """Complete changes that were recorded before a crash. Raises `CommandError` if they had failed, or fail now."""

    async def execute(self, command: str, timeout_seconds: float) -> Execution:
        """Run a shell command in the sandbox, and record what it changed."""

    async def execute_on_copy(self, command: str, timeout_seconds: float) -> Execution:
        """Run a shell command in the sandbox, on a copy of the workspace that is then thrown away."""

    async def start_job(self, command: str) -> JobState:
        """Start a shell command that runs until it is stopped or the conversation ends."""

    async def job(self, id: str, stop: bool = False) -> JobState:
        """How one of this conversation's jobs is doing, after stopping it if asked to."""

    def watching(self) -> AbstractAsyncContextManager[None]:
        """Record what a block changes by other means, and put protected files back afterwards."""


class Hooks(Protocol):
    """The user's hooks, as they apply to one conversation's current call."""

    async def before_command(self) -> None:
        """Raises `CommandError` if the call is refused."""

    async def after_command(self, result: Result) -> Result:
        """The result to record in place of this one."""


class AgentContext(Protocol):
    """All that the agent loop needs. On a cluster, this alone crosses the network."""

    @property
    def agent(self) -> Agent: ...

    @property
    def guarded(self) -> Sequence[str]:
        """The commands that wait for a person."""

    @property
    def hooks(self) -> Hooks | None: ...

    @property
    def secrets(self) -> Secrets: ...

    @property
    def workspace(self) -> Workspace: ...

    async def thread(self) -> Thread: ...

    async def record(self, event: Event) -> None:
        """Returns once the event is on disk."""

    async def ask_model(self) -> None:
        """Read the inbox, ask the model and record its reply. Ends the conversation instead if it must not go on."""

    async def forward(self, call: Call) -> Result:
        """Run a command that needs the `TeamContext`."""

    async def ask_person(self, kind: Literal["approval", "question"], text: str) -> str: ...

    async def known_links(self) -> set[str]:
        """The addresses that any agent has fetched or found."""

    async def review(self, summary: str) -> Outcome | None:
        """What the run's process makes of a task that has passed its check, as by the critic. None is no objection."""

    async def conclude(self, result: Result) -> None:
        """Record the current call's result. Its outcome ends the conversation, unless a person's message is unread."""

    def interruptible(self) -> AbstractContextManager[None]:
        """A block that an interrupting message cuts short."""


class TeamContext(AgentContext, Protocol):
    """What commands such as `plan` and `ask` need: the whole team. It exists only in the run's own process."""

    @property
    def state(self) -> State: ...

    @property
    def own(self) -> Thread: ...

    @property
    def final_check(self) -> str: ...

    @property
    def web(self) -> WebAccess: ...

    @property
    def headers(self) -> dict[str, str]:
        """HTTP headers that name the run, the agent and the task."""

    def paid_call(self, model: str, worst: Cost) -> AbstractAsyncContextManager[Reservation]:
        """Reserve the most that a call can cost before the block makes it. The block sets the real `cost`."""

    def note(self, event: Event) -> None:
        """Record an event without waiting for the disk."""

    def collect_mail(self) -> None:
        """Pick up what other processes have posted."""

    async def wait(self, on: Awaited, until: Callable[[], object]) -> bool:
        """Wait, holding no slot. False if nothing could ever have ended the wait."""

    async def examine(self, check: Checked) -> Probed:
        """Find out whether a check's pass is weakened, and what it proves."""

    def cancel(self, task: Task, reason: str) -> None: ...

    async def consult(self, agent: Agent, question: str) -> Outcome:
        """Hold a side conversation."""

    async def remember(self, text: str) -> None: ...

    async def recall(self, query: str) -> list[str]: ...

    def reread(self, what: str, start: int) -> str:
        """A page of this conversation's text with this name, or else the passages that match these words."""
