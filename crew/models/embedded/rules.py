"""The last resort, for a tiny model that can write a short file but cannot choose among commands.

Fixed rules choose each command from the request's `Situation`, and the model is asked one small question at most.
It is never asked for a review or a verdict.
"""

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from crew.models.call_parsing import make_call
from crew.models.embedded import text_calls
from crew.models.embedded.generation import RETRY_TEMPERATURE, Generation
from crew.protocols.conversation import Completion, Request, Situation, Turn
from crew.protocols.events import Replied
from crew.protocols.text import file_names

FILE_TOKENS = 400  # past this it is rambling, unless the file was long already
ANSWER_CHARACTERS = 1000

_LANGUAGES = {".py": "python", ".js": "javascript", ".sh": "bash", ".md": "markdown", ".txt": "text"}
_WRITER = "You write files. Reply with the whole contents of the file."
_EXAMPLES: list[Turn] = [
    "Write shout.py with a function shout(words) that returns the words in upper case",
    Replied("```python\ndef shout(words):\n    return words.upper()\n```"),
    "Create city.txt containing the name Lisbon",
    Replied("```text\nLisbon\n```"),
    "Write year.py that prints The year has 12 months",
    Replied('```python\nprint("The year has 12 months")\n```'),
]


def generation(request: Request) -> Generation:
    if request.situation is None:  # housekeeping, with no command to choose
        return text_calls.generation(request)
    now, offered = request.situation(), {tool.name for tool in request.tools}
    if now.kind == "lead":
        return _lead(now)
    if "write_file" in offered and (targets := _targets(now)):
        return _work(now, targets, "read_file" in offered, request.max_output_tokens)
    return _answer(now, request.max_output_tokens)


def _targets(now: Situation) -> list[str]:
    """The files to write: the task's outputs, else the first file that it names, a new one if there is any."""
    if now.outputs:
        return list(now.outputs)
    named = file_names(now.job) or file_names(now.check)
    return [name for name in named if not now.existed(name)][:1] or named[:1]


def _work(now: Situation, targets: list[str], can_read: bool, limit: int) -> Generation:
    """Write each file and hand them in. When they come back, or there is a message, write them afresh."""
    for call, result in now.steps:
        if call.name in ("read_file", "write_file") and not result.ok:
            return _decided("task_failed", reason=result.text)
    written = [call.args.get("path") for call, _ in now.steps[now.this_try :] if call.name == "write_file"]
    if (path := next((path for path in targets if path not in written), None)) is None:
        return _decided("task_complete", summary=f"Wrote {', '.join(targets)}.")
    read = {call.args.get("path"): result.text for call, result in now.steps if call.name == "read_file"}
    if can_read and path not in read and now.existed(path):
        return _decided("read_file", path=path)
    return _write(now, path, read.get(path, ""), path not in now.job or len(targets) > 1, limit)


def _write(now: Situation, path: str, original: str, name_it: bool, limit: int) -> Generation:
    """A failed try is left out, lest the model copy it."""
    suffix = PurePath(path).suffix
    language = _LANGUAGES.get(suffix) or re.sub(r"\W", "", suffix, flags=re.ASCII)
    shown = f"{path} is now:\n```{language}\n{original.rstrip()}\n```" if original else ""
    question = "\n".join(filter(None, [shown, now.job, *now.wishes, f"Write {path}" if name_it else ""]))

    def read(block: str) -> Completion:
        text = block.partition("\n")[2].removesuffix("```").rstrip()
        return _command("write_file", path=path, text=f"{text}\n")

    request = Request(_WRITER, [*_EXAMPLES, question], (), min(limit, FILE_TOKENS + len(original) // 2))
    return _asked(now, request, f'start: "```{language}\\n" body\nbody[lazy]: /(?s:.+)\\n```/', read)


def _answer(now: Situation, limit: int) -> Generation:
    """With no file to write, words are the result."""
    request = Request("", ["\n".join([now.job, *now.wishes])], (), limit)
    grammar = f"start: /(?s:.{{1,{ANSWER_CHARACTERS}}})/"
    return _asked(now, request, grammar, lambda text: _command("task_complete", summary=text))


def _lead(now: Situation) -> Generation:
    """Hand the whole goal to one agent, and finish with what came of it."""
    if now.steps and not (last := now.steps[-1][1]).ok:
        return _decided("finish", summary=last.text, achieved=False)
    if not now.tasks:
        agent = "coder" if "coder" in now.writers or not now.writers else now.writers[0]
        task = {"id": "goal", "agent": agent, "description": now.job, "outputs": _targets(now), "check": now.check}
        return _decided("plan", tasks=[task])
    summary = "\n".join(f"{task.task.id} {task.status}: {task.summary}" for task in now.tasks)
    return _decided("finish", summary=summary, achieved=all(task.status == "done" for task in now.tasks))


def _asked(now: Situation, request: Request, grammar: str, read: Callable[[str], Completion]) -> Generation:
    return Generation(request, RETRY_TEMPERATURE if now.this_try else 0, grammar, read)


def _decided(name: str, /, **arguments: Any) -> Generation:
    """A command whose arguments are all known, so that the model is not asked."""
    return Generation(None, read=lambda _: _command(name, **arguments))


def _command(name: str, /, **arguments: Any) -> Completion:
    return Completion(calls=(make_call(name, arguments),))
