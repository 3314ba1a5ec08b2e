"""Before a run is done, verifies again the outputs and checks of its tasks, which later work may have spoiled."""

from contextlib import closing
from dataclasses import dataclass, field

from anyio.to_thread import run_sync

from crew.memory.journal.runs import RunFolder
from crew.protocols import events as ev
from crew.protocols.findings import spoiled_key
from crew.protocols.state import State
from crew.protocols.text import file_names, one_line
from crew.protocols.threads import TaskState
from crew.roles.verification.checks import execute_check, output_faults
from crew.runtime.live_journal import LiveJournal
from crew.workspace.shared import SharedWorkspace
from crew.workspace.tree import parents

MAX_UNRELATED = 20  # commands that run again though only other files than their task's have changed


@dataclass
class _Order:
    """Where in the journal each task was last checked, and each file, or anything in a folder, last changed."""

    checked: dict[str, int] = field(default_factory=dict)
    changed: dict[str, int] = field(default_factory=dict)
    last_change: int = 0

    def is_stale(self, task_id: str) -> bool:
        return self.checked.get(task_id, 0) < self.last_change

    def touches(self, task: TaskState) -> bool:
        """Whether a file that the task made, was given or names in its check has changed since that check."""
        spec = task.task
        paths = (*spec.outputs, *spec.inputs, *task.originals, *file_names(spec.check))
        return any(self.changed.get(path.rstrip("/"), 0) > self.checked.get(spec.id, 0) for path in paths)


async def verify_again(journal: LiveJournal, workspace: SharedWorkspace, folder: RunFolder) -> None:
    """Alert to each done task that no longer holds, and take back the warning about one that has been mended."""
    state, view = journal.state, workspace.view("", None)
    done = {id: task for id, task in state.tasks.items() if task.status == "done"}
    faults: dict[str, list[str]] = {}
    if specs := [task.task for task in done.values() if task.task.outputs]:
        faults = await run_sync(lambda: {t.id: output_faults(view, t) for t in specs}, abandon_on_cancel=True)
    # A check that may have needed its task's background job cannot be repeated, since the job has ended.
    if checked := [t for t in done.values() if t.task.check and t.thread not in workspace.executor.started_jobs]:
        await journal.recorder.flush()
        order = await run_sync(_read_order, folder)
        await _check_again(journal, workspace, order, checked, {id for id in faults if faults[id]})
    workspace.presence.require()
    for id in done:
        _tell(journal, id, faults.get(id, []) + _check_fault(state, id))


def _read_order(folder: RunFolder) -> _Order:
    order = _Order()
    with closing(folder.journal()) as journal:
        for seq, event in journal.read(only=[ev.Checked, ev.FileChanged]):
            if isinstance(event, ev.Checked):
                order.checked[event.task] = seq
            elif isinstance(event, ev.FileChanged):
                order.changed |= dict.fromkeys([*parents(event.path), event.path], seq)
                order.last_change = seq
    return order


async def _check_again(
    journal: LiveJournal, workspace: SharedWorkspace, order: _Order, tasks: list[TaskState], faulty: set[str]
) -> None:
    """Run each distinct command once at most, and record its result for every task that has it."""
    state = journal.state
    due = [task for task in tasks if order.is_stale(task.task.id) or task.task.id in faulty]
    current = {check.command: check for id, check in state.checks.items() if not (order.is_stale(id) or id in faulty)}
    suspect = {task.task.check for task in due if task.task.id in faulty or order.touches(task)}
    commands = [command for command in dict.fromkeys(task.task.check for task in due) if command not in current]
    skipped = set([command for command in commands if command not in suspect][MAX_UNRELATED:])
    for task in (task.task for task in due if task.task.check not in skipped):
        if task.check not in current:
            current[task.check] = await execute_check(workspace.view("", None), task.check, task.id)
            journal.note(current[task.check])
        elif (result := current[task.check]).passed != state.tasks[task.id].check_passed:
            journal.note(ev.Checked(task.id, task.check, result.passed, result.output))
    if skipped:
        journal.notify(f"{len(skipped)} task check(s) were not run again at the end. Their own files have not changed.")


def _check_fault(state: State, task_id: str) -> list[str]:
    if not (check := state.checks.get(task_id)) or check.passed:
        return []
    last_lines = one_line(" ".join(check.output.splitlines()[-3:]), 200)
    return [f"Its check `{one_line(check.command, 200)}` fails: {last_lines}"]


def _tell(journal: LiveJournal, task_id: str, faults: list[str]) -> None:
    key = spoiled_key(task_id)
    text = f"Task {task_id} was done, but no longer holds. {one_line(' '.join(faults), 800)}" if faults else ""
    if text != journal.state.warnings.get(key, ""):
        if text:
            journal.note(ev.Alert("notice", task_id, f"The work of task {task_id} has been spoiled since it ended."))
        journal.note(ev.Warned(text, key))
