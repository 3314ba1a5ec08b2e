"""A provider-neutral request and its answer."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from crew.protocols.events import CommandFinished, Replied
from crew.protocols.records import Call, Cost, Image, Record, ThreadKind
from crew.protocols.threads import TaskState


class ToolResult(Record, frozen=True):
    call: str  # "" for the user's side, when it has images
    text: str
    ok: bool = True
    no_change: bool = False  # as in `Result`
    images: tuple[Image, ...] = ()


# Plain text is the user's side: a brief, a message, a note from Crew.
Turn = str | Replied | ToolResult


def images_in(turns: Iterable[Turn]) -> list[Image]:
    return [image for turn in turns if isinstance(turn, ToolResult) for image in turn.images]


def without_images(turn: Turn, note: str, keep: tuple[Image, ...] = ()) -> Turn:
    """The turn with a note in place of its images, if it has any."""
    if not isinstance(turn, ToolResult) or not turn.images:
        return turn
    return ToolResult(turn.call, f"{turn.text}\n{note}", turn.ok, turn.no_change, keep)


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema of an object, with no references
    # The arguments that hold a file's text, each with the line ending that it takes when written as a code block.
    blocks: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Situation:
    """Where a conversation stands, as data, for a model too small to read the conversation itself."""

    kind: ThreadKind
    job: str  # the goal, the task or the question
    wishes: list[str] = field(default_factory=list)  # lessons, and messages since the job was set
    outputs: tuple[str, ...] = ()
    check: str = ""
    steps: list[tuple[Call, CommandFinished]] = field(default_factory=list)
    this_try: int = 0  # the first step since the work was last sent back, or a message came
    tasks: list[TaskState] = field(default_factory=list)
    writers: list[str] = field(default_factory=list)  # the agents who can write files
    existed: Callable[[str], bool] = lambda path: False  # whether a file was there before the task


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    turns: list[Turn]  # every call has its result straight after its reply; texts may follow each other
    tools: tuple[Tool, ...]  # none for a request such as a summary
    max_output_tokens: int
    headers: dict[str, str] = field(default_factory=dict)
    # Lasts as long as the conversation, so that a provider need not shape every earlier turn again at each step.
    memo: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)
    situation: Callable[[], Situation] | None = field(default=None, compare=False, repr=False)
    earlier_attempts: int = 0  # how many conversations have failed at this task
    images: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # those of its turns, by version


@dataclass(frozen=True, slots=True)
class Completion:
    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()  # their ids are present, and unique in the conversation
    extra: dict[str, Any] = field(default_factory=dict)
    usage: Cost | None = None  # tokens only; None if the server reported none
    cut_off: bool = False  # it ended at the output limit, and has no calls
