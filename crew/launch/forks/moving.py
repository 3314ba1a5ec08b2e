"""Rewrites a fork's inherited events, so that checks, settings and commands name its workspace and not the first."""

import glob
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from crew.memory.journal.store import Row
from crew.memory.journal.stored_rows import Stored
from crew.protocols import events as ev

# The team's own files, such as its tools, stay where they are.
_TEAM_KEYS = ("check", "protect", "sandbox", "mcp", "inputs", "agents")
_EVENT_KEYS = ("tasks", "command", "calls", "agent")


class Move:
    """`readable` are more folders that the fork's commands may read. `started` replaces fields of `RunStarted`."""

    def __init__(self, old: Path, new: Path, readable: Collection[Path], started: dict[str, object]) -> None:
        self._old, self._readable, self._started = old, sorted(map(str, readable)), started
        old_text, self._new_text = (msgspec.json.encode(str(path))[1:-1] for path in (old, new))
        self._old_text, self._naming = old_text, re.compile(rb"(?<![\w.-])%s(?![\w.-])" % re.escape(old_text))

    def names_old(self, stored: Stored) -> bool:
        return self._old_text in stored.row[1]

    def row(self, stored: Stored) -> Row:
        """It works on the stored fields, whose order the marks of masked secrets rely on."""
        has_setup = isinstance(stored.event, ev.RunStarted | ev.ModelsChanged)
        if not has_setup and not self.names_old(stored):
            return stored.row
        fields = msgspec.json.decode(stored.row[1])
        self._rewrite(fields, _EVENT_KEYS)
        if has_setup:
            self._move_setup(fields["setup"])
        if isinstance(stored.event, ev.RunStarted):
            fields |= self._started
        return stored.row[0], msgspec.json.encode(fields)

    def _move_setup(self, setup: dict[str, Any]) -> None:
        team = setup["team"]
        self._rewrite(team, _TEAM_KEYS)
        own = [Path(file) for file in (setup.get("file"), *team.get("tools", ())) if file]
        if copies := [file.relative_to(self._old) for file in own if file.is_relative_to(self._old)]:
            team["protect"] = [*team.get("protect", ()), *(f"/{glob.escape(str(file))}" for file in copies)]
        if self._readable:
            sandbox = team.setdefault("sandbox", {})
            sandbox["read"] = [*sandbox.get("read", ()), *self._readable]

    def _rewrite(self, fields: dict[str, Any], keys: Collection[str]) -> None:
        for key in fields.keys() & keys:
            text = self._naming.sub(lambda _: self._new_text, msgspec.json.encode(fields[key]))
            fields[key] = msgspec.json.decode(text)
