"""What the critic judges a task from."""

from itertools import islice

from anyio.to_thread import run_sync

from crew.protocols.events import Checked
from crew.protocols.records import Step, Task
from crew.protocols.state import State
from crew.protocols.teammates import coauthors, own_edits
from crew.protocols.text import clip, one_line
from crew.protocols.threads import Thread
from crew.roles.catalog import group_of
from crew.roles.verification.checks import excerpt
from crew.runtime.briefing.changes import fitted_changes, share_room
from crew.runtime.briefing.files import Files
from crew.runtime.briefing.project import baseline_result
from crew.runtime.compaction import describe

_MOST_PASSED, _MOST_FAILED = 800, 3000  # characters of a check's output
_MOST_PAGES = 20
_FEW_FILES, _WIDE_CONTEXT = 4, 40  # the second in lines


async def evidence(
    state: State, files: Files, author: Thread, steps: list[Step], summary: str, team_check: str, room: int, short: bool
) -> dict[str, str]:
    """Sections of a brief. The changes may take `room` characters, and the rest about as much together."""
    task = author.task
    assert task is not None
    reviewed, changes, mixed = state.tasks[task.id], {}, []
    for path, before in reviewed.originals.items():
        history = state.files[path]
        own, others = own_edits(reviewed, history.edits, state.tasks), coauthors(reviewed, history.edits, state.tasks)
        # What a teammate did to a file after the author is left out.
        left_alone = not own or own[-1] is history.edits[-1]
        changes[path] = before, history.latest if others or left_alone else own[-1].after
        if others:
            mixed.append(f"- {one_line(path, 200)}: {one_line(', '.join(others))}")

    changed = {path: change for path, change in changes.items() if change[0] != change[1]}
    untouched = [path for path in task.outputs if path not in changed and not files.is_folder(path)]

    def shown(path: str) -> str:
        if path in changed:
            # A small change comes with the code round it, which saves the critic a call to read that.
            wide = files.diff(path, *changed[path], _WIDE_CONTEXT) if len(changed) <= _FEW_FILES and not short else ""
            return wide if 0 < len(wide) <= room // (4 * _FEW_FILES) else files.diff(path, *changed[path])
        return f"The output {path} is unchanged:\n{files.text(path)}"

    executed = [describe(step, min(room // 40, 400)) for step in steps if group_of(step.tool) == "executing"]
    pages = {str(step.args.get("url")): step.result for step in steps if step.tool == "browse"}
    pages = dict(list(pages.items())[-_MOST_PAGES:])
    return {
        "Warning: the check's pass was weakened. Reject this unless the task asks for it": clip(
            reviewed.weakened, room // 4
        ),
        "Your comments on its earlier tries": clip(_earlier_comments(state, author), room // 4),
        "Other tasks": _other_tasks(state, task) or ("" if short else "None."),
        "The pages that the author opened": share_room(pages, room // 3, _cut_page),
        "The last commands that the author executed": "" if short else "\n".join(executed[-4:]),
        "The author's summary": clip(summary, room // 8),
        "Check, as Crew ran it": _checks(state, author, team_check, room, short),
        "Files whose changes may be those of other tasks, which are not under review": clip(
            "\n".join(mixed), room // 8
        ),
        "Every file that it changed": await run_sync(fitted_changes, [*changed, *untouched], shown, room) or "None.",
    }


def _checks(state: State, author: Thread, team_check: str, room: int, short: bool) -> str:
    """How the check went before the work, and after it."""
    lines = [baseline_result(state.baseline, min(room // 8, _MOST_PASSED // 2 if short else _MOST_FAILED))]
    if checks := author.did(Checked):
        output = excerpt(checks[-1].output, min(room // 8, _MOST_PASSED)) or "(nothing)"
        lines.append(f"After the work, `{checks[-1].command}` passed" + ("." if short else f", and printed:\n{output}"))
    else:
        lines.append("This task has no check of its own, so none has been run on this change.")
        if team_check:
            lines.append(f"Once all tasks are done, Crew runs this, and it must pass: {team_check}")
    return "\n".join(filter(None, lines))


def _cut_page(url: str, text: str, room: int) -> str:
    return f"{clip(text, room) if room > 300 else ''}\n[{one_line(url, 200)}: only a part is shown]".strip()


def _earlier_comments(state: State, author: Thread) -> str:
    reviews = (thread for thread in state.threads.values() if thread.parent == author.id and thread.kind == "review")
    return "\n".join(f"- {review.outcome.text}" for review in reviews if review.outcome) if author.setbacks else ""


def _other_tasks(state: State, task: Task) -> str:
    others = (other.task for other in state.tasks.values() if other.task is not task and other.status != "cancelled")
    return "\n".join(f"- {other.id}: {one_line(other.description, 160)}" for other in islice(others, 12))
