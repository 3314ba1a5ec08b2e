"""Runs in the run's process, and answers the calls of a task on a worker. It checks all that the worker sends."""

from dataclasses import replace
from typing import cast

import msgspec

from crew.cluster import messages as m
from crew.cluster.connection import Channel
from crew.cluster.file_sync import FileSync
from crew.protocols import events as ev
from crew.protocols.errors import CommandError
from crew.protocols.records import Call, Outcome, Result
from crew.roles.catalog import BUILTINS, group_of
from crew.roles.files.access import exists
from crew.runtime.context import LocalContext
from crew.runtime.run import Run
from crew.workspace.protection import Globs
from crew.workspace.watch import listed

_FILE_ARGUMENTS = ("path", "to", "database")
_COMPLETING = ("task_complete", "")  # a reply with no command also completes the task


def hello(run: Run) -> m.Hello:
    tree, rules, state = run.workspace.tree, run.workspace.rules, run.journal.state
    own_files, hidden = tree.resolve_all(rules.own_files), tree.resolve_all(rules.hidden)
    executes = any(group_of(name) == "executing" for agent in state.agents.values() for name in agent.commands)
    checks = any(task.open and task.task.check for task in state.tasks.values())
    hidden += [str(path) for path in rules.hidden if not path.is_relative_to(tree.root)]  # a worker may run here too
    protect = Globs(tree.root, rules.protect).patterns
    if run.setup.team.sandbox.setup and "setup on workers" not in state.warnings:
        text = "`sandbox.setup` does not run on workers, which also lack its ignored files, such as .venv."
        run.journal.note(ev.Warned(text, "setup on workers"))
    read, env = list(map(str, rules.read)), dict(rules.env)
    network = run.setup.team.sandbox.network
    return m.Hello(protect, own_files, hidden, rules.sandbox, network, executes or checks, read, env, rules.memory_mb)


class TaskServer:
    """Serves one task's requests from its `LocalContext`, and syncs its files."""

    def __init__(self, ctx: LocalContext, channel: Channel[m.Request]) -> None:
        assert ctx.own.task
        self._ctx, self._thread, self._task, self._channel = ctx, ctx.own, ctx.own.task, channel
        self._files = FileSync(ctx.run.workspace, ctx.own.id, (*self._task.inputs, *self._task.outputs))

    async def serve(self) -> None:
        """Serve until the task ends. A call in progress finishes even if the worker dies, so none is paid twice."""
        self._channel.send(self._start())
        try:
            while self._thread.outcome is None:
                request = await self._channel.receive()
                try:
                    value, error = await self._answer(request), None
                except CommandError as refusal:
                    value, error = None, self._ctx.run.environment.secrets.scrub(str(refusal))
                if self._thread.outcome is None:
                    self._channel.send(m.Reply(self._state(), msgspec.Raw(msgspec.json.encode(value)), error))
        finally:
            self._channel.send(m.Stop())

    def interrupt(self) -> None:
        if self._thread.started and not self._thread.awaits:
            self._channel.send(m.Interrupt(self._thread.pending[0].id))

    def _start(self) -> m.Start:
        ctx, agent = self._ctx, self._ctx.agent
        if agent.writable is not None:
            agent = msgspec.structs.replace(agent, writable=tuple(Globs(ctx.workspace.root, agent.writable).patterns))
        offered = ctx.run.toolbox.granted(ctx.agent, "task")
        forwarded = {name: command.recovery for name, command in offered.items() if command.needs_team}
        return m.Start(agent, list(ctx.guarded), forwarded, self._state(), hooked=ctx.hooks is not None)

    def _state(self) -> m.ThreadState:
        return m.ThreadState(replace(self._thread, effects=[], inbox=[]), cast(list[ev.AnyEvent], self._thread.effects))

    async def _answer(self, request: m.Request) -> object:
        ctx = self._ctx
        if not self._thread.pending:  # there is nothing else to ask for
            await ctx.ask_model()
            return None
        call = self._thread.pending[0]
        match request:
            case m.Record(event) if self._is_own(event):
                await ctx.record(msgspec.structs.replace(event, time=ev.Event().time))  # not by the worker's clock
            case m.Forward():  # concluded here, since the result may hold a secret and must outlive the worker
                try:
                    result = await ctx.forward(call)
                except CommandError as error:
                    result = Result(str(error), ok=False)
                await ctx.conclude(await ctx.hooks.after_command(result) if ctx.hooks else result)
            case m.BeforeCommand() if ctx.hooks:
                await ctx.hooks.before_command()
            case m.AfterCommand(result) if ctx.hooks:
                result = await ctx.hooks.after_command(result)
                return msgspec.structs.replace(result, text=ctx.secrets.scrub(result.text))
            case m.AskPerson(kind, text):
                if call.id:  # nobody is asked to approve a call with wrong arguments
                    ctx.run.toolbox.find(ctx.agent, "task", call.name).check(call.args)
                return ctx.run.environment.secrets.scrub(await ctx.ask_person(kind, text))
            case m.KnownLinks():
                return await ctx.known_links()
            case m.Review(summary):
                judgement = self._missing_outputs() or await ctx.review(summary)
                return judgement and msgspec.structs.replace(judgement, text=ctx.secrets.scrub(judgement.text))
            case m.Conclude(result):
                await ctx.conclude(result)
            case m.Pull():
                return await self._files.pull(*self._needs(call))
            case m.Fetch(versions):
                return await self._files.fetch(versions)
            case m.Upload(contents):
                await self._files.upload(contents)
            case m.Write(changes):
                return await self._files.write(changes, ctx.agent.writable)
            case m.Push(changes) if self._executes(call):
                return await self._files.push(changes)
            case m.Settle():
                await ctx.workspace.settle(self._thread.did(ev.FileChanged))
            case _:
                raise CommandError("The run's owner refused what the worker asked for.")
        return None

    def _needs(self, call: Call) -> tuple[list[str], bool]:
        """The files that a call names, and whether it needs no others."""
        task = self._task
        if call.name in _COMPLETING:
            return list(task.outputs), not (task.check or task.template)
        named = [path for name in _FILE_ARGUMENTS if isinstance(path := call.args.get(name), str)]
        if not named or group_of(call.name) not in ("reading", "editing"):
            return named, call.name in BUILTINS and bool(BUILTINS[call.name].ends)
        # A command that is given a file's text creates the file. The others suggest a similar name for a missing one.
        return named, "text" in call.args or all(map(self._is_file, named))

    def _is_file(self, path: str) -> bool:
        workspace = self._ctx.workspace
        return exists(workspace, path) and (workspace.root / workspace.locate(path)).is_file()

    def _executes(self, call: Call) -> bool:
        """Whether the call runs a program. As in a local run, only such changes are exempt from `writable`."""
        if call.name in _COMPLETING:
            return bool(self._task.check)
        return group_of(call.name) == "executing" and call.name in self._ctx.agent.commands

    def _is_own(self, event: ev.Event) -> bool:
        return event.thread == self._thread.id and (not isinstance(event, ev.Checked) or event.task == self._task.id)

    def _missing_outputs(self) -> Outcome | None:
        if not (missing := [path for path in self._task.outputs if not exists(self._ctx.workspace, path)]):
            return None
        return Outcome(False, f"These outputs did not reach the workspace: {listed(missing)}.")
