"""What Crew writes in Slack.

Text from an agent goes only into the text elements of rich text, which Slack shows as they are: it finds no mention,
link or markup there. A message's own `text`, which it does parse, is always Crew's.
"""

from typing import Any, TypedDict

from crew.protocols.events import Asked, RunEnded
from crew.protocols.result import Result
from crew.protocols.state import State
from crew.protocols.text import clip, one_line, printable

MAX_TEXT = 2900  # characters in a block
ANSWERS = {"approve": "yes", "refuse": "No. It was refused in Slack."}  # by button
_MAX_LINES = 15
_MARKS = {"done": "✓", "failed": "✗", "cancelled": "-", "running": "…", "pending": "·"}

Block = dict[str, Any]


class Post(TypedDict):
    text: str
    blocks: list[Block]


def _literal(text: str, kind: str = "rich_text_section") -> Block:
    element = {"type": "text", "text": clip(printable(text), MAX_TEXT)}
    return {"type": "rich_text", "elements": [{"type": kind, "elements": [element]}]}


def plain(notification: str, *texts: str) -> Post:
    return Post(text=notification, blocks=[_literal(text) for text in texts if printable(text).strip()])


def progress(result: Result) -> Post:
    done = sum(task.status == "done" for task in result.tasks)
    tally = f"{done} of {len(result.tasks)} tasks done" if result.tasks else "no tasks yet"
    queued = result.reason if result.status == "running" else ""
    tasks = sorted(result.tasks, key=lambda task: len(result.tasks) > _MAX_LINES and task.status != "running")
    lines = [f"{_MARKS[task.status]} {task.id} ({task.agent}) {one_line(task.summary)}".rstrip() for task in tasks]
    status = result.status + ", undone" * result.undone
    heading = f"Run {result.run}: {status}, {tally}, ${result.spend.usd:.4f}. {queued}".rstrip()
    return plain(f"The run is {result.status}.", heading, _truncated(lines))


def ending(end: RunEnded, state: State) -> Post:
    changed = [one_line(path) for path in state.changed_files]
    warnings = [one_line(text, 400) for text in state.warnings.values()]
    spent = f"Spent ${state.accounts.total.usd:.4f} of ${state.budget.usd:g}."
    next_step = "with `resume` to go on" if end.status == "stopped" else "to ask for more"
    return plain(
        f"The run has ended: {end.status}.",
        f"{end.status.capitalize()}. {end.reason}".rstrip(),
        end.summary,
        _truncated(changed) and f"Files changed:\n{_truncated(changed)}",
        f"The work is on the branch {state.branch}." if state.branch else "",
        _truncated(warnings) and f"Warnings:\n{_truncated(warnings)}",
        "Its changes have been undone." if state.undone else "",
        f"{spent} Mention me in this thread {next_step}.",
    )


def question(asked: Asked, run: str) -> Post:
    if asked.kind == "question":
        how = f"Reply here to answer. If several questions wait, begin with {asked.id}:"
        cut = f"Its middle is cut here. To read it whole: crew show {run}" if len(asked.text) > MAX_TEXT else ""
        return plain("An agent has a question.", f"{asked.agent} asks:", asked.text, cut, how)
    post = plain("An agent needs an approval.", f"{asked.agent} needs an approval for:")
    post["blocks"].append(_literal(asked.text, "rich_text_preformatted"))
    if len(asked.text) <= MAX_TEXT and asked.text.replace("\n", "").isprintable():
        buttons = [
            {"type": "button", "action_id": name, "value": asked.id, "text": {"type": "plain_text", "text": label}}
            for name, label in zip(ANSWERS, ("Approve", "Refuse"), strict=True)
        ]
        post["blocks"].append({"type": "actions", "elements": buttons})
    else:
        why = "This is too long for Slack, or has characters that cannot be seen, so it cannot be approved here."
        how = (
            f"Read it with `crew show {run} --json`, and answer with `crew answer {run} {asked.id} yes`, or over HTTP."
        )
        post["blocks"].append(_literal(f"{why} {how}"))
    return post


def decided(blocks: list[Block], button: str, user: str) -> Post:
    """An approval's message, with its buttons replaced by who answered."""
    verdict = f"{button.capitalize()}d by <@{user}>."
    note = {"type": "context", "elements": [{"type": "mrkdwn", "text": verdict}]}
    return Post(text=verdict, blocks=[note if block["type"] == "actions" else block for block in blocks])


def _truncated(lines: list[str]) -> str:
    return "\n".join(lines[:_MAX_LINES] + [f"…and {len(lines) - _MAX_LINES} more"] * (len(lines) > _MAX_LINES))
