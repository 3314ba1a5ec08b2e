"""A task as a manager or a team file writes it."""

from typing import Any

from pydantic import Field

from crew.protocols.lenient import Many, Spec, Text

MAX_ATTEMPTS = 100
WHOLE_GOAL = "Reach the goal."  # the description of a task that is the whole goal, as in the `solo` team
TEAM_CHECK = "$TEAM_CHECK"  # as a fixed task's `check`, it stands for the team's


class TaskSpec(Spec):
    id: Text = Field(description="Short and unique. Reusing the id of a failed or cancelled task replaces it.")
    agent: Text
    description: Text = Field(description="All that the agent needs to know. It gets this word for word.")
    after: Many[Text] = Field([], description="Ids of tasks that must be done first.")
    inputs: Many[Text] = Field([], description="Files that it reads. It waits for the tasks that output them.")
    outputs: Many[Text] = Field([], description="Files that it creates or changes. They must exist at the end.")
    check: Text = Field("", description="A shell command that exits 0 only if the work is right.")
    template: Text = Field("", description="NAME, if its Markdown outputs must follow templates/NAME.md.")
    json_schema: dict[str, Any] | None = Field(None, alias="schema", description="What its .json outputs must fit.")
    value: float = Field(1, ge=0, description="Among ready tasks, the highest value / effort goes first.")
    effort: float = Field(1, gt=0)


class FixedTaskSpec(TaskSpec):
    """A task of a team file, with the keys that are not a manager's to set."""

    attempts: int | None = Field(None, ge=1, le=MAX_ATTEMPTS, description="Replaces the team's.")
    when: Text = Field("", description="A shell command, run once the task is ready. Unless it exits 0, it is skipped.")
