"""Runs a batch: one unattended run for each row, under one budget."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from msgspec.structs import replace

from crew.launch.empty_workspace import remove_empty_folder, was_removed
from crew.launch.launcher import fixed_tasks
from crew.launch.readiness import Say, allow_open_files, price_warnings, start_warnings
from crew.learning.batch.rows import Row
from crew.learning.batch.sheet import Line, Sheet
from crew.learning.batch.template import Template
from crew.learning.run_group import RunGroup, connected, owning
from crew.memory.journal.batches import BatchFolder, Try
from crew.memory.journal.runs import batches_folder
from crew.protocols.errors import CrewError, first_cause
from crew.protocols.records import Budget
from crew.protocols.result import Result, result_of
from crew.protocols.state import State
from crew.protocols.text import one_line
from crew.runtime.coordinator import INTERRUPTED
from crew.runtime.stores import lessons_of
from crew.teamfile.setup import Setup
from crew.workspace.protection import Globs

CONCURRENCY = 8
_STOPS_IN_A_ROW = 3  # after so many, the cause is taken to be the batch's, such as a bad key
_FILES_A_ROW, _SPARE_FILES = 16, 128
_VALID_ID = re.compile(r"\w[\w.-]{0,39}")  # with its row's key, it must still name a run

Ended = Callable[[int, Try, Result | None], None]  # given the row's number; no result if its run could not start


@dataclass(frozen=True)
class Options:
    id: str
    concurrency: int | None = None
    usd: float | None = None
    usd_each: float | None = None
    retry_failed: bool = False

    def __post_init__(self) -> None:
        if not _VALID_ID.fullmatch(self.id):
            advice = "Use up to 40 letters, digits, dots, dashes or underscores."
            raise CrewError(f"'{one_line(self.id)}' cannot name a batch. {advice}")
        if self.concurrency is not None and not (isinstance(self.concurrency, int) and self.concurrency >= 1):
            raise CrewError("--concurrency takes a whole number of 1 or more.")
        for flag, usd in (("--usd", self.usd), ("--usd-each", self.usd_each)):
            if usd is not None and not 0 <= usd < float("inf"):
                raise CrewError(f"{flag} takes a number of dollars, 0 or more.")


class NoRows(CrewError):
    """A mistake in a file, but not in a program's list."""


@contextmanager
def open_batch(setup: Setup, rows: Iterable[Row], goal: str | None, options: Options, say: Say) -> Iterator["Batch"]:
    """Check every row and the machine, and load the results of earlier tries. Nothing is spent yet."""
    folder, workspaces = BatchFolder(batches_folder() / options.id), Path("crew-work", options.id).resolve()
    template = Template(setup, goal, workspaces)
    with owning(folder.path), _removed_if_unused(folder), Sheet.opened(folder.index_path) as sheet:
        sheet.add_rows((row.inputs, template.check(row, not n, say)) for n, row in enumerate(rows))
        if not any(sheet.counts().values()):
            raise NoRows("There are no rows. A table needs a header, and a row below it.")
        group = _group(setup, template.fill(sheet.line(1).inputs)[0], options, workspaces, say)
        group.home, group.workspaces = folder.path, workspaces
        try:
            yield Batch(sheet, template, group, options, say)
        finally:
            remove_empty_folder(workspaces)


@contextmanager
def _removed_if_unused(folder: BatchFolder) -> Iterator[None]:
    try:
        yield
    finally:
        if not (folder.path / "runs").exists():
            shutil.rmtree(folder.path, ignore_errors=True)


def _group(setup: Setup, first: Setup, options: Options, workspaces: Path, say: Say) -> RunGroup:
    """The machine is checked once, with the first row's team standing for all."""
    said: set[str] = set()

    def say_once(text: str) -> None:
        if text not in said:
            said.add(text)
            say(text)

    own = setup.budget()
    total = replace(own, usd=own.usd if options.usd is None else options.usd, tokens=sys.maxsize)
    group = RunGroup(first, total, say_once)
    group.lessons = lessons_of(setup)  # they are kept with the team's memory, which the rows do not have
    price_warnings(group.endpoints, usd_was_set=options.usd is not None or options.usd_each is not None)
    root = workspaces / "row"
    Globs(root, setup.team.protect)  # refuses a bad pattern
    checked = any(task.check or task.when for task in fixed_tasks(first, root))
    for warning in start_warnings(first, group.environment, root, checked):
        say_once(warning)
    return group


class Batch:
    def __init__(self, sheet: Sheet, template: Template, group: RunGroup, options: Options, say: Say) -> None:
        self.sheet, self.group, self.options, self._template, self._say = sheet, group, options, template, say
        self.halted = ""  # why no more rows were started
        self._stops = 0
        for line in sheet.to_do(retry_failed=True):  # a power cut may have left journals that the index lacks
            latest = line.latest
            while group.folder((latest := self._try_after(line.key, latest)).run).path.exists():
                sheet.record(latest)
        for each in sheet.stopped_tries():  # its process may have been killed, or a person may have resumed it
            if state := self._stored(each):
                sheet.record(_ended(each, state, each.faulted))
        for each in sheet.all_tries():
            group.spending.add_earlier(each.spent)
        self.counts = sheet.counts()

    @property
    def progress(self) -> str:
        counts, spending = self.counts, self.group.spending
        rows = f"{counts['done']:,} done, {counts['failed']:,} failed, {counts['stopped']:,} to go"
        return f"{rows}; ${spending.total.usd:.4f} of ${spending.budget.usd:g} spent."

    async def run(self, ended: Ended) -> None:
        """Run the rows that are left. If it is cancelled, those in flight stop resumably."""
        waiting = self.sheet.to_do(self.options.retry_failed)

        async def work() -> None:
            while not self.halted and (line := next(waiting, None)):
                await self._run_row(line, ended)
                await anyio.lowlevel.checkpoint()

        try:
            async with connected([self.group]), anyio.create_task_group() as tasks:
                for _ in range(self._workers()):
                    tasks.start_soon(work)
        except ExceptionGroup as errors:
            raise first_cause(errors) from None

    def _workers(self) -> int:
        wanted = min(self.options.concurrency or (1 if self.group.embedded else CONCURRENCY), sum(self.counts.values()))
        each = _FILES_A_ROW + 2 * sum(agent.count for agent in self.group.setup.team.agents.values())
        needed = wanted * each + _SPARE_FILES
        if (possible := max((allow_open_files(needed) - _SPARE_FILES) // each, 1)) < wanted:
            self._say(f"Only {possible} rows run at once, for lack of open files. For more: ulimit -n {needed}")
        return min(wanted, possible)

    async def _run_row(self, line: Line, ended: Ended) -> None:
        each, stored = self._next_try(line)
        self.sheet.record(each)  # first, so that its cost is looked for if this process is killed
        result, launch, reason = None, None, ""
        try:
            setup, goal = self._template.fill(line.inputs)
            launch = self.group.launch(each.run, setup, goal, self._row_budget(), stored)
            launch.keeps_empty_workspace = False
            result = await launch.go()
        except CrewError as error:
            reason = str(error)
        finally:
            if launch and (state := launch.state) and hasattr(state, "started"):
                chosen = state.limit or state.stop_asked or state.reason == INTERRUPTED
                each = _ended(each, state, faulted=state.status == "stopped" and not chosen)
            if reason:
                each = replace(each, reason=reason, faulted=True)
            self.sheet.record(each)
            self.counts[line.status] -= 1
            self.counts[each.status] += 1
        await anyio.lowlevel.checkpoint_if_cancelled()
        self._watch_for_a_common_cause(each)
        ended(line.number, each, result)

    def _next_try(self, line: Line) -> tuple[Try, State | None]:
        """The row's stopped run if that can go on, or else a new one."""
        latest = line.latest
        if latest and not (latest.spent.calls or self.group.folder(latest.run).path.exists()):  # it never began
            return latest, None
        if latest and latest.status == "stopped" and (state := self._stored(latest)):
            has_models = all(agent.model in self.group.endpoints for agent in state.agents.values())
            was_empty = not state.changed_files or was_removed(self.group.folder(latest.run))
            if has_models and (was_empty or Path(state.started.workspace).is_dir()):
                return latest, state
        return self._try_after(line.key, latest), None

    def _try_after(self, key: str, earlier: Try | None) -> Try:
        number = earlier.number + 1 if earlier else 1
        return Try(f"{self.options.id}.{key}" + f"-{number}" * (number > 1), key, number)

    def _stored(self, each: Try) -> State | None:
        with suppress(CrewError):  # a damaged journal costs only its own row a new start
            return self.group.stored(each.run)
        return None

    def _row_budget(self) -> Budget:
        own = self.group.setup.budget()
        return own if self.options.usd_each is None else replace(own, usd=self.options.usd_each)

    def _watch_for_a_common_cause(self, each: Try) -> None:
        """A row that used up its own budget says nothing of the next. One that could not even begin may."""
        if each.status != "stopped":
            self._stops = 0
        elif each.faulted or self.group.spending.ran_out or not each.spent.calls:
            self._stops += 1
            if self._stops >= _STOPS_IN_A_ROW:
                self.halted = self.halted or each.reason


def _ended(each: Try, state: State, faulted: bool) -> Try:
    result = result_of(state)
    return replace(
        each,
        status="stopped" if result.status == "running" else result.status,
        spent=state.accounts.total,
        reason=result.reason,
        summary=result.summary,
        output=result.output,
        faulted=faulted,
    )
