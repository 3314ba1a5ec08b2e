"""The results that the reflector's digest shows: which files changed, and how the checks went."""

from collections.abc import Callable

from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.protocols.threads import Edit
from crew.protocols.transcript import Transcript

_FILES_SHOWN = 15

Diff = Callable[[str, str | None, str | None], str]  # of a path, between two versions


def changes(state: State, since: int, diff: Diff) -> Callable[[], str]:
    """Notes what tasks have changed after `since`. Returns what writes the section, which is slow: it reads files."""
    edited = {
        path: edits for path, file in state.files.items() if (edits := [e for e in file.edits if e.clock > since])
    }
    latest = sorted(edited, key=lambda path: -edited[path][-1].clock)

    def section() -> str:
        lines = [_file_line(path, edited[path], diff) for path in latest[:_FILES_SHOWN]]
        if more := len(latest[_FILES_SHOWN:]):
            lines.append(f"- and {more} more")
        return f"# Files changed since {'your last look' if since else 'the start'}\n" + ("\n".join(lines) or "None.")

    return section


def _file_line(path: str, edits: list[Edit], diff: Diff) -> str:
    before, after = edits[0].before, edits[-1].after
    size = "back as it was"
    if before != after:
        marks = [line[:1] for line in diff(path, before, after).partition("\n@@")[2].split("\n")[1:]]
        size = "created" if before is None else "deleted" if after is None else "changed"
        size += f", +{marks.count('+')} -{marks.count('-')} lines" if marks else ""
    authors = one_line(", ".join(dict.fromkeys(author for edit in edits for author in edit.authors)), 60)
    return f"- {one_line(path, 120)}: {size} ({len(edits)} edit{'s' * (len(edits) > 1)} by {authors})"


def team_check(state: State) -> str:
    results = {"Before any work": state.baseline, "Last run by Crew": state.checks.get("")}
    return "\n".join(
        f"- {when}, `{one_line(check.command, 120)}` {_outcome(check.passed, check.output)}"
        for when, check in results.items()
        if check
    )


def check_runs(checks: list[str], transcript: Transcript) -> list[str]:
    """A line for each time that the agent ran a check itself, or handed its work in and got it back."""
    lines = []
    for number, exchange in enumerate((exchange for exchange in transcript.exchanges if exchange.reply), 1):
        for index, result in enumerate(exchange.results):
            if result.setback:
                lines.append(f"- step {number}, handed in and sent back: {ends(result.text, 80, 220)}")
            elif result.exit_code is not None:
                command = str(exchange.step(index).args.get("command", ""))
                if any(_runs(command, check) for check in checks):
                    lines.append(f"- step {number}, `{one_line(command, 80)}` {_outcome(result.ok, result.text)}")
    return lines


def _runs(command: str, check: str) -> bool:
    """Whether a command holds the check, or is a shorter form of it, as `pytest` is of `python -m pytest -q`."""
    return check in command or set(command.split()) <= set(check.split())


def _outcome(passed: bool, output: str) -> str:
    return f"{'passed' if passed else 'failed'}: {ends(output, 0, 200)}"


def ends(text: str, head: int, tail: int) -> str:
    """A text on one line, less its middle: test runners end with their counts."""
    text = text.strip()
    return one_line(text if len(text) <= head + tail else f"{text[:head]} … {text[-tail:]}", head + tail + 3)
