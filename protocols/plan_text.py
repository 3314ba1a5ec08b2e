"""A plan that waits for approval, as a person reads it."""

import json
from typing import Any

from crew.protocols.records import Call

_HEADLINE = ("id", "agent", "description")


def plan_text(call: Call) -> str:
    """Every argument of a `plan` call. Empty for any other call, or if its tasks are not written as objects."""
    tasks = call.args.get("tasks")
    if call.name != "plan" or not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
        return ""
    lines = [f"A plan of {len(tasks)} task{'s' * (len(tasks) != 1)}:"]
    for number, task in enumerate(tasks, 1):
        id, agent, description = (_text(task.get(key, "?")) for key in _HEADLINE)
        lines.append(f"{number}. {id} ({agent}): {description}")
        lines += [f"   {_text(key)}: {_text(value)}" for key, value in task.items() if key not in _HEADLINE and value]
    for key, value in call.args.items():
        if key == "then_finish" and value is True:
            lines.append("The run ends when these are done.")
        elif key != "tasks" and value:
            lines.append(f"{_text(key)}: {_text(value)}")
    return "\n".join(lines)


def _text(value: Any) -> str:
    """Later lines are marked, so that none can pass for another task or key."""
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return value.replace("\n", "\n   | ") if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
