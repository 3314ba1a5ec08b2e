"""What the critic judges a task from."""

from collections.abc import Mapping
from itertools import islice

from anyio.to_thread import run_sync

from crew.protocols.events import Checked
from crew.protocols.records import Step, Task
from crew.protocols.state import State
from crew.protocols.teammates import coauthors, own_edits
from crew.protocols.text import clip, one_line
from crew.protocols.threads import Thread
from crew.roles.catalog import group_of
from crew.runtime.briefing.files import Files
from crew.runtime.compaction import describe


async def evidence(
    state: State, files: Files, author: Thread, steps: list[Step], summary: str, room: int, short: bool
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

    def changed_files() -> dict[str, str]:
        diffs = {path: diff for path, change in changes.items() if (diff := files.diff(path, *change))}
        untouched = (path for path in task.outputs if path not in diffs and not files.is_folder(path))
        return diffs | {path: f"The output {path} is unchanged:\n{files.text(path)}" for path in untouched}

    executed = [describe(step, min(room // 40, 400)) for step in steps if group_of(step.tool) == "executing"]
    pages = {str(step.args.get("url")): step.result for step in steps if step.tool == "browse"}
    checks = [
        f"`{check.command}` passed."
        if short
        else f"`{check.command}` passed, and printed:\n{clip(check.output, room // 8) or '(nothing)'}"
        for check in author.did(Checked)[-1:]
    ]
    return {
        "Your comments on its earlier tries": _earlier_comments(state, author),
        "Other tasks": _other_tasks(state, task) or ("" if short else "None."),
        "The pages that the author opened": _sharing(pages, room // 3, "only a part is shown"),
        "The last commands that the author executed": "" if short else "\n".join(executed[-4:]),
        "The author's summary": clip(summary, room // 8),
        "Check, as Crew ran it": "\n".join(checks) or "This task has none.",
        "Files whose changes may be those of other tasks, which are not under review": clip(
            "\n".join(mixed), room // 8
        ),
        "Every file that it changed": _sharing(await run_sync(changed_files), room, "read it") or "None.",
    }


def _earlier_comments(state: State, author: Thread) -> str:
    reviews = (thread for thread in state.threads.values() if thread.parent == author.id and thread.kind == "review")
    return "\n".join(f"- {review.outcome.text}" for review in reviews if review.outcome) if author.setbacks else ""


def _other_tasks(state: State, task: Task) -> str:
    others = (other.task for other in state.tasks.values() if other.task is not task and other.status != "cancelled")
    return "\n".join(f"- {other.id}: {one_line(other.description, 160)}" for other in islice(others, 12))


def _sharing(texts: Mapping[str, str], room: int, way_out: str) -> str:
    """Every text is at least named. Long ones share the room that the short ones leave."""
    shown: dict[str, str] = {}
    for name in sorted(texts, key=lambda name: len(texts[name])):
        text, share = texts[name], room // (len(texts) - len(shown))
        if len(text) > share:
            text = f"{clip(text, share) if share > 300 else ''}\n[{name}: too long to show whole; {way_out}]".strip()
        shown[name] = text
        room -= len(text)
    return "\n".join(shown[name] for name in sorted(shown))
