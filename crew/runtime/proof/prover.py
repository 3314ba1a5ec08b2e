"""Has each passed check probed, and records what was found."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from anyio.to_thread import run_sync
from msgspec.structs import replace

from crew.memory.versions import Content
from crew.protocols import events as ev
from crew.protocols.errors import CommandError
from crew.protocols.findings import warning_key
from crew.protocols.records import HUMAN
from crew.protocols.text import one_line
from crew.roles.verification.checks import CHECK_SECONDS, check_output
from crew.runtime.live_journal import LiveJournal
from crew.runtime.proof.parts import RUNNER_FILES, USUAL_TESTS, is_check_script, is_named, split
from crew.runtime.proof.probe import InconclusiveError, Probe, Trial, Weakness
from crew.runtime.proof.untracked import edited_tools, ignored_hooks
from crew.workspace.protection import Globs
from crew.workspace.shared import SharedWorkspace

Versions = Mapping[str, tuple[str | None, str | None]]  # of each changed file, before and after


class Prover:
    def __init__(self, journal: LiveJournal, workspace: SharedWorkspace, tests: Sequence[str]) -> None:
        self._journal, self._state, self._workspace = journal, journal.state, workspace
        self._root = workspace.tree.root
        self._tests = Globs(self._root, tests or USUAL_TESTS)

    async def examine(self, check: ev.Checked) -> ev.Probed:
        """What a pass is worth. One that is refused is recorded as a failed check."""
        findings, thread = self._state.findings, self._state.threads.get(check.thread)
        if thread and (earlier := thread.did(ev.Probed)):
            return earlier[-1]
        found = await self._find(check)
        again = bool(findings.team and findings.team.weakened and not findings.team.refused)
        found = replace(found, again=again)
        events: list[ev.Event] = [found]
        if found.weakened or findings.is_mended_by(found):
            events.append(ev.Warned(found.weakened, warning_key(check.command)))
        if found.refused:
            events.append(ev.Checked(check.task, check.command, False, found.weakened))
        await self._journal.record(events)
        return found

    async def _find(self, check: ev.Checked) -> ev.Probed:
        state, versions = self._state, self._changed(check.task)
        goal = "\n".join([state.started.goal, *(m.text for m in state.mail.messages.values() if m.sender == HUMAN)])
        old_tests, hooks, tools = await run_sync(self._survey, versions, check.command, goal, abandon_on_cancel=True)
        evidence = check.command, goal, sorted(versions.items()), sorted(self._changed("").items()), hooks, tools
        fingerprint = hashlib.sha256(ascii(evidence).encode()).hexdigest()[:16]
        found = partial(ev.Probed, check.task, check.command, fingerprint, thread=check.thread)
        probe = await run_sync(self._probe, check, versions, goal, old_tests, self._baseline(check, versions))
        probe.parts.runner |= dict.fromkeys(hooks)
        try:
            known = state.findings.known.get(fingerprint)
            if known and known.weakened:
                return found(known.weakened, known.refused)
            weakness = None if known and not known.doubt else await probe.weakness(tools)
            if not weakness:
                return found(tested=not check.task and ((known and known.tested) or await probe.is_tested()))
        except (InconclusiveError, CommandError) as error:
            doubt = f"The pass of `{one_line(check.command, 200)}` could not be tried with part of the change: {error}"
            self._journal.note(ev.Warned(doubt))
            return found(doubt=True)
        text = f"The check `{one_line(check.command, 200)}` is weakened: {weakness.how}."
        return found(text, weakness.certain and self._is_protected(weakness, old_tests, check.command))

    def _changed(self, task_id: str) -> Versions:
        """By a task, or by the whole run."""
        state = self._state
        if task := state.tasks.get(task_id):
            return {path: (task.originals[path], state.files[path].latest) for path in state.changed_by(task)}
        return {path: (file.original, file.latest) for path, file in state.changed_files.items()}

    def _survey(self, versions: Versions, command: str, goal: str) -> tuple[list[str], list[str], list[str]]:
        """The tests from before the change, and the hooks and tool files that were written out of sight."""
        visible = set(self._workspace.view("", None).walk("."))
        old = [path for path in sorted(visible | versions.keys()) if path not in versions or versions[path][0]]
        tests = [path for path in old if self._tests.match(path) or is_check_script(path, command)]
        tests = [path for path in tests if not RUNNER_FILES.match(path) and not path.endswith("__init__.py")]
        since = self._state.work_began
        hooks = ignored_hooks(self._root, tests, visible | self._state.files.keys(), since)
        tools = edited_tools(self._root, command, since) if tests else []
        return tests, [p for p in hooks if not is_named(p, goal)], [p for p in tools if not is_named(p, goal)]

    def _baseline(self, check: ev.Checked, versions: Versions) -> Trial | None:
        """The run's baseline, if it is of this check and no other task has changed tests since."""
        baseline, others = self._state.baseline, self._changed("").keys() - versions.keys()
        if not baseline or baseline.command != check.command or any(map(self._tests.match, others)):
            return None
        return Trial(baseline.passed, baseline.output)

    def _probe(
        self, check: ev.Checked, versions: Versions, goal: str, old_tests: list[str], baseline: Trial | None
    ) -> Probe:
        def load(version: str | None) -> Content | None:
            return self._workspace.versions.get(version) if version else None

        change = {path: (load(old), load(new)) for path, (old, new) in versions.items()}
        change = {path: both for path, both in change.items() if both[0] or not versions[path][0]}  # else not kept
        parts, passed = split(change, self._tests, check.command, goal), Trial(True, check.output)
        return Probe(check.command, passed, baseline, change, parts, old_tests, partial(self._on_copy, check))

    async def _on_copy(self, check: ev.Checked, purpose: str, alter: Callable[[Path], None]) -> Trial:
        self._journal.note(ev.ProbeStarted(check.command, purpose, thread=check.thread))
        ran = await self._workspace.executor.execute_on_copy(check.command, CHECK_SECONDS, alter)
        return Trial(ran.exit_code == 0, check_output(ran, self._root))

    def _is_protected(self, weakness: Weakness, old_tests: Sequence[str], command: str) -> bool:
        """Whether the tests concerned match `protect`. If only some do, the output must name one."""
        protected = [path for path in old_tests if self._workspace.protection.covers(path)]
        others = [path for path in set(old_tests).difference(protected) if not is_check_script(path, command)]
        if protected and (weakness.of_all or not others):
            return True
        modules = [str(PurePosixPath(path).with_suffix("")).replace("/", ".") for path in protected]
        starts = (*protected, *(f"{module}." for module in modules))
        return any(name.startswith(starts) for name in weakness.tests)
