"""The run's `output`: how the command that ends a conversation offers it, and takes it."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec

from crew.protocols.conversation import Tool
from crew.protocols.errors import CommandError
from crew.protocols.records import Result
from crew.protocols.text import clip
from crew.protocols.threads import Thread
from crew.roles.schemas import plain_schema

_FENCE = re.compile(r"\A```\w*\n|\n```\Z")
_AGAIN = "Call it again with an `output` that fits."


def with_output(tool: Tool, schema: bytes, required: bool) -> Tool:
    """The tool with one more argument, `output`, which has this schema."""
    parameters = tool.parameters | {"properties": tool.parameters["properties"] | {"output": _argument(schema)}}
    if required:
        parameters["required"] = [*parameters.get("required", ()), "output"]
    return replace(tool, parameters=parameters)


@lru_cache(maxsize=64)
def _argument(schema: bytes) -> dict[str, Any]:
    around = {"type": "object", "properties": {"output": _moved(msgspec.json.decode(schema))}}
    plain: dict[str, Any] = plain_schema(around, keep_null=True)["properties"]["output"]
    return {"description": "The run's answer, which a program reads."} | plain


def _moved(part: Any) -> Any:
    """With its references leading to the same places, once the schema is that of the argument `output`."""
    if isinstance(part, list):
        return [_moved(item) for item in part]
    if not isinstance(part, dict):
        return part
    moved = {key: _moved(value) for key, value in part.items()}
    if isinstance(reference := part.get("$ref"), str) and reference.startswith("#"):
        moved["$ref"] = f"#/properties/output{reference[1:]}"
    return moved


def take_output(thread: Thread, summary: str, output: Any) -> tuple[str, Any]:
    """The summary and the output that the current call hands in. Raises `CommandError` for a missing or unfit one."""
    if not (owed := thread.owes):  # nobody would read it as a value, so it is kept as text
        text = output if isinstance(output, str) else msgspec.json.encode(output).decode()
        return summary if output is None else f"{summary}\n{text}".strip(), None
    if output is None and not owed.required:
        return summary, None
    from crew.roles.verification.json_schema import misfits

    given = "output" in thread.pending[0].args  # null can be an answer
    if given and not (faults := misfits(output, owed.schema)):
        return summary, output
    # Models also write the value as JSON in a string, or as their whole reply.
    if isinstance(text := output if given else summary, str):
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(_FENCE.sub("", text.strip()))
            if not (faults := misfits(value, owed.schema)):
                return summary, value
    if not given:
        command = "finish" if thread.kind == "lead" else "task_complete"
        raise CommandError(f"Not done yet: a program waits for the answer. Call {command} with it as `output`.")
    raise CommandError("\n".join(["Not done yet: `output` does not fit its schema.", *faults, _AGAIN]))


def accepted_by(check: Callable[[Any], object] | None, thread: Thread, result: Result) -> Result:
    """The result of a call, or a refusal if it hands in an output that the program's own `check` finds fault with."""
    outcome, owed = result.outcome, thread.owes
    if check and owed and outcome and outcome.ok and (owed.required or outcome.output is not None):
        try:
            check(outcome.output)
        except ValueError as error:
            return Result(f"Not done yet: `output` was refused.\n{clip(str(error), 3000)}\n{_AGAIN}", ok=False)
    return result
