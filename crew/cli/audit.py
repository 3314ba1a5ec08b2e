"""Runs the loop guard over recorded traces."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from crew.protocols.errors import CrewError
from crew.protocols.records import Step
from crew.roles.supervision.loop_guard import LoopGuard

_FORM = 'Write one trace a line, in UTF-8: {"id": …, "steps": [{"tool": …, "args": …, "result": …}]}'


class _Recorded(msgspec.Struct):
    tool: str
    args: Any = None
    result: Any = None

    def step(self) -> Step:
        result = "" if self.result is None else self.result
        return Step(self.tool, self.args, result if isinstance(result, str) else json.dumps(result, ensure_ascii=False))


class _Trace(msgspec.Struct):
    id: str | int | float
    steps: list[_Recorded]


def audit(path: Path) -> Iterator[dict[str, Any]]:
    """A row of alerts for each trace of a JSON Lines file. Steps count from 0."""
    for trace in _read(path):
        guard = LoopGuard()
        alerts = [
            {"kind": "loop", "step": index, "text": finding.evidence, "fatal": finding.fatal}
            for index, recorded in enumerate(trace.steps)
            if (finding := guard.see(recorded.step()))
        ]
        yield {"id": trace.id, "alerts": alerts}


def _read(path: Path) -> Iterator[_Trace]:
    try:
        with path.open("rb") as file:
            lines = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "surrogateescape")
            for number, line in enumerate(lines, 1):
                try:
                    if text := line.removeprefix("\ufeff").strip():
                        yield msgspec.convert(json.loads(text.encode()), _Trace)
                except UnicodeError as error:
                    raise CrewError(f"{path}, line {number} is not UTF-8. Save the file as UTF-8.") from error
                except (ValueError, RecursionError) as error:
                    cause = f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else error
                    raise CrewError(f"{path}, line {number}: {cause}. {_FORM}") from error
    except UnicodeError as error:
        raise CrewError(f"{path} is not valid text. Save the file as UTF-8.") from error
    except OSError as error:
        raise CrewError(f"Cannot read {path}: {error.strerror}. Name a JSON Lines file of traces.") from error
