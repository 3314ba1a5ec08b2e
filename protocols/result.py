"""A run as `--json` prints it and the Python API returns it."""

from dataclasses import dataclass

from crew.protocols.records import RunStatus, TaskStatus
from crew.protocols.state import State


@dataclass(frozen=True)
class Spend:
    usd: float
    input_tokens: int
    output_tokens: int
    calls: int
    unconfirmed_usd: float  # the part of `usd` that is reservations, for calls whose real cost is unknown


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
class Result:
    run: str
    status: RunStatus
    reason: str
    summary: str
    workspace: str
    spend: Spend
    tasks: list[TaskResult]
    waiting: list[Waiting]


def result_of(state: State) -> Result:
    spent = state.accounts.total
    return Result(
        state.started.run,
        state.status,
        state.reason,
        state.summary,
        state.started.workspace,
        Spend(
            round(spent.usd, 9), spent.input_tokens, spent.output_tokens, spent.calls, round(spent.unconfirmed_usd, 9)
        ),
        [TaskResult(id, task.task.agent, task.status, task.summary) for id, task in state.tasks.items()],
        [Waiting(asked.id, asked.kind, asked.agent, asked.text) for asked in state.questions.values()],
    )
