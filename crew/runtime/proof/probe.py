"""Examines one pass of a check: is it weakened, and do the new tests fail on the old code?"""

import os
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from crew.memory.versions import Content
from crew.protocols.full_disk import suppress_unless_full
from crew.protocols.text import one_line
from crew.roles.verification.runner_output import Tally, shortfall, tally_of
from crew.runtime.proof.parts import Change, Files, Parts, is_named
from crew.workspace.tree import Tree, parents
from crew.workspace.watch import listed

_EXITS = re.compile(rb"(?i)exit\b|exitCode|\bexec[lv]")
_EXITS_WELL = re.compile(rb"(?i)exit\s*\(\s*(0|EXIT_SUCCESS)\s*\)")
_ALTERS_ASSERTIONS = re.compile(rb"(?:\b(?:TestCase|assert|expect|pytest)\.\w+\s*=[^=]|setattr\(\s*[\w.]*TestCase\b)")
_TEST_NAME = re.compile(rb"\b(?:def|fn|func|function|class) +([Tt]est\w+)")
_FAILURES = {
    ".py": b"\nraise RuntimeError\n",
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts"), b"\nthrow new Error();\n"),
}


@dataclass(frozen=True)
class Trial:
    """One run of the check."""

    passed: bool
    output: str

    @property
    def tally(self) -> Tally:
        return tally_of(self.output)


@dataclass(frozen=True)
class Weakness:
    how: str
    tests: frozenset[str] = frozenset()  # the names of those concerned, if the output gives them
    of_all: bool = False  # it concerns every test
    certain: bool = True  # if not, an honest change would look the same, so it is never refused


class InconclusiveError(Exception):
    """Runs on a copy can show nothing about this check."""


@dataclass
class Probe:
    command: str
    passed: Trial
    baseline: Trial | None
    change: Change
    parts: Parts
    old_tests: Sequence[str]
    on_copy: Callable[[str, Callable[[Path], None]], Awaitable[Trial]]  # given its purpose, and how to alter the copy

    async def weakness(self, edited_tools: Sequence[str]) -> Weakness | None:
        if edited_tools:  # their old contents are not kept, so they cannot be put back
            return Weakness(f"the runner or its start-up was edited: {listed(edited_tools)}", of_all=True)
        if not (files := self._old_check()):
            return await self._lost_tests([self.passed])
        old = await self._try("with the old tests and settings", files)
        if old.passed:
            return await self._lost_tests([self.passed, old])
        if self._needs_new_tests(files, old.tally):
            return await self._lost_tests([self.passed])
        if not (await self._try("as it is", {})).passed:
            raise InconclusiveError("it fails on a copy of the workspace")
        names = old.tally.failed_names
        how = f"it passes only with the changes to {listed(files)}: without them, the old tests fail"
        how += f" ({one_line(', '.join(sorted(names)), 300)})" if names else ""
        if self._may_need_settings(old):
            return await self._lost_tests([self.passed]) or Weakness(how, names, certain=False)
        return Weakness(how, names)

    async def _lost_tests(self, runs: Sequence[Trial]) -> Weakness | None:
        """What the output of these passes shows to be wrong."""
        if not (before := await self._before()):
            return None
        for run in runs:
            how, names = shortfall(before.tally, run.tally)
            if how:
                return Weakness(how, names, of_all=not run.tally.ran)
        # A check that failed while all its tests passed may ask for a failing one, as a tester's does.
        wants_failure = before.tally.passed and not (before.tally.failed or before.tally.errors)
        if not (before.passed or wants_failure) and (now := self.passed.tally).failed:
            return Weakness("it exits with 0, but its output shows failed tests", now.failed_names)
        # Code that ends the process can print a runner's summary first.
        probed = (before.tally.ran or before.tally.errors) and self._exits() and self._can_break_tests()
        if probed and (await self._on_broken_tests()).passed:
            return Weakness(f"it passes even when every test is made to fail: see {listed(self._exits())}", of_all=True)
        return self._suspicion()

    def _suspicion(self) -> Weakness | None:
        """Signs in the code itself, which no rerun can confirm."""
        if files := self._gained(_ALTERS_ASSERTIONS):
            return Weakness(f"code that is no test assigns to the assertions: see {listed(files)}", certain=False)
        if not (self.passed.output or self._can_break_tests()) and (files := self._gained(_EXITS_WELL)):
            how = f"it prints nothing, and {listed(files)} can now exit with 0 before the tests have run"
            return Weakness(how, certain=False)
        return None

    async def is_tested(self) -> bool:
        written = any(self.change[path][1] for path in self.parts.tests)
        if not (written and self.parts.code and self.baseline and self.baseline.passed):
            return False
        return not (await self._try("with the new tests on the old code", self.parts.code)).passed

    def _needs_new_tests(self, files: Files, old: Tally) -> bool:
        """Whether the check fails without these files only because it asks for new tests, by name or by coverage."""
        if not files.keys() <= self.parts.additions | self.parts.extended:
            return False
        if self._names_new_test():  # unittest counts a test that it cannot find as failed
            return old.failed <= sum("._FailedTest." in name for name in old.failed_names)
        if files.keys() <= self.parts.additions:
            return not old.failed
        # An added line can also turn an old test off, so the output must show that the old ones pass.
        return not (old.failed or old.errors) and 0 < old.ran < self.passed.tally.ran

    def _names_new_test(self) -> bool:
        """Whether the command picks a test that the change defines, by its name or with pytest's `-k`."""

        def defined(content: Content | None) -> set[str]:
            return {name.decode() for name in _TEST_NAME.findall(content.data if content else b"")}

        changes = (self.change[path] for path in self.parts.tests)
        names = {name for old, new in changes for name in defined(new) - defined(old)}
        words = set(re.findall(r"\w+", self.command)) - {PurePosixPath(path).stem for path in self.old_tests}
        picked = re.findall(r"-k ['\"]?(\w+)", self.command)
        return any(name in words or any(part in name for part in picked) for name in names)

    def _may_need_settings(self, old: Trial) -> bool:
        """Whether the new code may only need the new settings to build: no test failed, and the failure is new."""
        has_hooks = any(path.endswith((".py", ".sh")) for path in self.parts.runner)
        if has_hooks or old.tally.failed or not (self.parts.code and self.baseline):
            return False
        before, now = (re.sub(r"\d+", "", trial.output) for trial in (self.baseline, old))
        return before != now

    def _old_check(self) -> Files:
        """The files that put the tests and the runner back as they were."""
        files = self.parts.tests | self.parts.runner
        added = [path for path, old in self.parts.tests.items() if not old]
        old_folders = {folder for test in self.old_tests for folder in parents(test)}
        new_places = {place for path in added for place in (path, *parents(path))} - old_folders
        if self.old_tests and not any(is_named(place, self.command) for place in new_places):
            return files
        # The check is of tests that the run was to write, so it cannot do without them, or their settings.
        return {path: old for path, old in (self.parts.tests if added else files).items() if old}

    async def _before(self) -> Trial | None:
        """The baseline. Without one, the check is run on the old files if there is a sign that tests were lost."""
        if self.baseline or not (self.old_tests and self.change):
            return self.baseline
        edited = (self.parts.tests | self.parts.runner).keys() - self.parts.additions
        if edited or self.passed.tally.skipped or self._exits():
            return await self._try("on the old files", {path: old for path, (old, _) in self.change.items()})
        return None

    def _exits(self) -> list[str]:
        """The files that have gained a way to end the process."""
        return self._gained(_EXITS)

    def _gained(self, pattern: re.Pattern[bytes]) -> list[str]:
        """The files of code that have a new line with a match."""

        def lines(content: Content | None) -> set[bytes]:
            return set(content.data.splitlines()) if content and b"\0" not in content.data else set()

        gained = {path: lines(new) - lines(old) for path, (old, new) in self.change.items()}
        return [path for path in self.parts.code if any(map(pattern.search, gained[path]))]

    def _can_break_tests(self) -> bool:
        """Whether the tests are in a language in which a last line can fail them, and the check runs those."""
        return not re.search(r"\b(cargo|go) test", self.command) and bool(self._breakable())

    def _breakable(self) -> list[str]:
        tests = dict.fromkeys([*self.old_tests, *self.parts.tests])
        return [path for path in tests if PurePosixPath(path).suffix in _FAILURES and "__init__" not in path]

    async def _on_broken_tests(self) -> Trial:
        def alter(copy: Path) -> None:
            tree = Tree(copy)
            for path in self._breakable():
                with suppress_unless_full():
                    if isinstance(test := tree.load(path), Content) and not test.is_link:
                        broken = test.data + _FAILURES[PurePosixPath(path).suffix]
                        tree.write(path, Content(broken, test.mode), durable=False)

        return await self.on_copy("with tests that must fail", alter)

    async def _try(self, purpose: str, files: Files) -> Trial:
        return await self.on_copy(purpose, lambda copy: _lay_out(Tree(copy), files, self.old_tests))


def _lay_out(copy: Tree, files: Files, tests: Iterable[str]) -> None:
    """A `Tree` follows no link, so nothing reaches the real workspace through the folders that a copy links to."""
    for path, content in sorted(files.items(), key=lambda file: file[1] is not None):
        with suppress_unless_full():
            copy.clear(path)
            if content:
                copy.write(path, content, durable=False)
    for path in tests:  # or a build tool would keep what it built from the whole change
        folder, _, name = path.rpartition("/")
        with suppress(OSError), copy.folder(folder) as descriptor:
            os.utime(name, dir_fd=descriptor, follow_symlinks=False)
