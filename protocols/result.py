"""A run as `--json` prints it and the Python API returns it."""

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, cast

from typing_extensions import TypeVar

from crew.protocols import spending
from crew.protocols.records import RunStatus, TaskStatus
from crew.protocols.state import State

OutputT = TypeVar("OutputT", default=Any, covariant=True)
Proof = Literal["fixed", "tested", "unproved", "none"]
_MEANINGS = {
    "fixed": "The team's check failed before the work, and passes now.",
    "tested": "The team's check passes, and the new or changed tests fail on the old code.",
    "unproved": "The team's check passes, but nothing shows that the change made a difference.",
}
_WEAKENED = "The team's check passes, but a check was weakened: see the warnings."


@dataclass(frozen=True)
class Spend:
    usd: float
    input_tokens: int
    output_tokens: int
    calls: int
    unconfirmed_usd: float  # the part of `usd` that is reservations, for calls whose real cost is unknown
    cached_tokens: int = 0  # the part of `input_tokens` that was read from a cache


@dataclass(frozen=True)
class TaskResult:
    id: str
    agent: str
    status: TaskStatus
    summary: str


@dataclass(frozen=True)
class Waiting:
    id: str
    kind: str
    agent: str
    text: str


@dataclass(frozen=True)
class ChangedFile:
    path: str
    change: Literal["added", "modified", "deleted"]


@dataclass(frozen=True)
class CheckResult:
    command: str
    task: str | None  # None for the team's check
    before: bool | None  # None if no baseline ran
    passed: bool


@dataclass(frozen=True)
class Result(Generic[OutputT]):
    run: str
    status: RunStatus
    reason: str
    summary: str
    workspace: str
    spend: Spend
    tasks: list[TaskResult]
    waiting: list[Waiting]
    files: list[ChangedFile] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)
    proof: Proof = "none"
    warnings: list[str] = field(default_factory=list)
    branch: str | None = None
    output: OutputT = cast(Any, None)  # noqa: RUF009 - None unless the run was given a schema, and is done
    undone: bool = False


def result_of(state: State) -> Result:
    return Result(
        state.started.run,
        state.status,
        state.reason,
        state.summary,
        state.started.workspace,
        spend_of(state.accounts.total),
        [TaskResult(id, task.task.agent, task.status, task.summary) for id, task in state.tasks.items()],
        [Waiting(asked.id, asked.kind, asked.agent, asked.text) for asked in state.questions.values()],
        files=[ChangedFile(path, file.change) for path, file in state.changed_files.items()],
        checks=_checks(state),
        proof=proof_of(state),
        warnings=list(state.warnings.values()),
        branch=state.branch,
        output=state.output,
        undone=state.undone is not None,
    )


def spend_of(spent: spending.Spend) -> Spend:
    usd, unconfirmed = round(spent.usd, 9), round(spent.unconfirmed_usd, 9)
    return Spend(usd, spent.input_tokens, spent.output_tokens, spent.calls, unconfirmed, spent.cached_tokens)


def proof_of(state: State) -> Proof:
    check, baseline = state.checks.get(""), state.baseline
    if state.status != "done" or not (check and check.passed):
        return "none"
    found = state.findings.team
    if state.findings.weakened or (found and found.doubt):
        return "unproved"
    if found and found.tested:
        return "tested"
    return "fixed" if baseline and baseline.command == check.command and not baseline.passed else "unproved"


def proof_line(state: State) -> str:
    """The proof and what it means, for a person. Empty if there is none."""
    if (proof := proof_of(state)) == "none":
        return ""
    return f"Proof: {proof}. {_WEAKENED if state.findings.weakened else _MEANINGS[proof]}"


def _checks(state: State) -> list[CheckResult]:
    before = state.baseline.passed if state.baseline else None
    return [
        CheckResult(check.command, task or None, None if task else before, check.passed)
        for task, check in state.checks.items()
    ]
