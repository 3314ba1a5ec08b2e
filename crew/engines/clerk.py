"""Stands in at a task's `Seat` for the runner on a worker, and takes nothing that it sends on trust."""

from dataclasses import replace
from typing import cast

import msgspec

from crew.engines import messages as m
from crew.engines.line import Channel
from crew.run import Run
from crew.seat import Seat
from crew.workspace.exchange import Exchange
from crew.workspace.protection import Globs
from crew.workspace.shared import listed
from protocols import events as ev
from protocols.errors import CommandError
from protocols.records import Call, Outcome, Result
from roles.catalog import EXECUTING
from roles.files import exists

_FILE_ARGUMENTS = ("path", "to", "database")
_ENDING = ("task_complete", "")
_CREATING = ("write_file", "append_file")
_ON_ONE_FILE = ("read_file", "edit_file", "delete_file")


def hello(run: Run) -> m.Hello:
    tree, rules, state = run.workspace.tree, run.workspace.rules, run.state
    own_files, hidden = (
        sorted({found for path in paths for follow in (True, False) if (found := tree.resolve(str(path), follow))})
        for paths in (rules.own_files, rules.hidden)
    )
    executes = any(name in EXECUTING for agent in state.agents.values() for name in agent.commands)
    checks = any(task.open and task.task.check for task in state.tasks.values())
    hidden += [str(path) for path in rules.hidden if not path.is_relative_to(tree.root)]  # a worker may be here too
    protect = Globs(tree.root, rules.protect).patterns
    return m.Hello(protect, own_files, hidden, rules.sandbox, rules.network, executes or checks)


class Clerk:
    def __init__(self, seat: Seat, channel: Channel[m.Request]) -> None:
        assert seat.own.task
        self._seat, self._thread, self._task, self._channel = seat, seat.own, seat.own.task, channel
        self._files = Exchange(seat.run.workspace, seat.own.id, (*self._task.inputs, *self._task.outputs))

    async def serve(self) -> None:
        """Until the task ends. A call that has begun is finished even if the worker dies, so none is paid for twice."""
        self._channel.send(self._start())
        try:
            while self._thread.outcome is None:
                request = await self._channel.receive()
                try:
                    value, error = await self._answer(request), None
                except CommandError as refusal:
                    value, error = None, self._seat.run.environment.secrets.scrub(str(refusal))
                if self._thread.outcome is None:
                    self._channel.send(m.Reply(self._position(), msgspec.Raw(msgspec.json.encode(value)), error))
        finally:
            self._channel.send(m.Stop())

    def interrupt(self) -> None:
        if self._thread.started and not self._thread.awaits:
            self._channel.send(m.Interrupt(self._thread.pending[0].id))

    def _start(self) -> m.Start:
        seat, agent = self._seat, self._seat.agent
        if agent.writable is not None:
            agent = msgspec.structs.replace(agent, writable=tuple(Globs(seat.workspace.root, agent.writable).patterns))
        offered = seat.run.toolbox.granted(seat.agent, "task")
        at_home = {name: command.recovery for name, command in offered.items() if command.needs_office}
        return m.Start(agent, list(seat.guarded), at_home, self._position())

    def _position(self) -> m.Position:
        return m.Position(replace(self._thread, effects=[], inbox=[]), cast(list[ev.AnyEvent], self._thread.effects))

    async def _answer(self, request: m.Request) -> object:
        seat = self._seat
        if not self._thread.pending:  # there is nothing else to ask for
            await seat.ask_model()
            return None
        call = self._thread.pending[0]
        match request:
            case m.Record(event) if self._is_own(event):
                await seat.record(msgspec.structs.replace(event, time=ev.Event().time))  # not by the worker's clock
            case m.Forward():
                await self._forward()
            case m.AskPerson(kind, text):
                if call.id:  # nobody is asked to approve a call with wrong arguments
                    seat.run.toolbox.find(seat.agent, "task", call.name).check(call.args)
                return seat.run.environment.secrets.scrub(await seat.ask_person(kind, text))
            case m.KnownLinks():
                return await seat.known_links()
            case m.Review(summary):
                return self._missing_outputs() or await seat.review(summary)
            case m.Conclude(result):
                await seat.conclude(result)
            case m.News():
                return await self._files.news(*self._needs(call))
            case m.Fetch(versions):
                return await self._files.fetch(versions)
            case m.Upload(contents):
                await self._files.upload(contents)
            case m.Write(changes):
                return await self._files.write(changes, seat.agent.writable)
            case m.HandIn(changes) if self._executes(call):
                return await self._files.hand_in(changes)
            case m.Settle():
                await seat.workspace.settle(self._thread.did(ev.FileChanged))
            case _:
                raise CommandError("The run's owner refused what the worker asked for.")
        return None

    def _needs(self, call: Call) -> tuple[list[str], bool]:
        """The files that a call names, and whether it can do with those alone."""
        task = self._task
        if call.name in _ENDING:
            return list(task.outputs), not (task.check or task.template)
        named = [path for name in _FILE_ARGUMENTS if isinstance(path := call.args.get(name), str)]
        if call.name in _ON_ONE_FILE:  # for a missing file, the nearest name is looked up
            return named, bool(named) and all(exists(self._seat.workspace, path) for path in named)
        return named, (call.name in _CREATING and bool(named)) or call.name == "task_failed"

    def _executes(self, call: Call) -> bool:
        """Only a program's changes are free of `writable`, as they are at home."""
        if call.name in _ENDING:
            return bool(self._task.check)
        return call.name in EXECUTING and call.name in self._seat.agent.commands

    def _is_own(self, event: ev.Event) -> bool:
        return event.thread == self._thread.id and (not isinstance(event, ev.Checked) or event.task == self._task.id)

    async def _forward(self) -> None:
        """The result stays here: it may hold a secret until it is recorded, and must outlive the worker."""
        seat, call = self._seat, self._thread.pending[0]
        try:
            result = await seat.forward(call)
        except CommandError as error:
            result = Result(str(error), ok=False)
        await seat.conclude(result)

    def _missing_outputs(self) -> Outcome | None:
        if not (missing := [path for path in self._task.outputs if not exists(self._seat.workspace, path)]):
            return None
        return Outcome(False, f"These outputs did not reach the workspace: {listed(missing)}.")
