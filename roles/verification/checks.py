"""Decides whether a task that was handed in is done: by its outputs, then its check, then the critic's review."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from anyio.to_thread import run_sync

from crew.protocols.errors import CommandError
from crew.protocols.events import Checked, CommandStarted, LinksSeen
from crew.protocols.ports import AgentContext, Execution, Workspace
from crew.protocols.records import Task
from crew.protocols.text import clip, one_line
from crew.protocols.threads import Thread
from crew.roles.files.access import exists, read_text
from crew.roles.verification.citations import MARKDOWN, citations, unknown
from crew.roles.verification.templates import template_faults, template_path

CHECK_SECONDS = 900


async def find_fault(ctx: AgentContext, thread: Thread, summary: str) -> str:
    """Why the task is not done, or nothing."""
    task = thread.task
    assert task is not None
    if task.schema is not None or task.template:  # a large file takes long, and a stop must not wait for it
        faults = await run_sync(output_faults, ctx.workspace, task, abandon_on_cancel=True)
    else:
        faults = output_faults(ctx.workspace, task)
    if faults := faults or await _citation_faults(ctx, thread):
        return "\n".join(faults)
    if task.check:
        check = next(reversed(thread.did(Checked)), None) or await run_check(ctx, task.check, task.id)
        while not check.passed and (thread := await ctx.thread()).suspects:
            await ctx.record(CommandStarted(thread=thread.id))  # returns once the suspects have finished their edits
            check = await run_check(ctx, task.check, task.id)
        if not check.passed:
            return check_failure(check) + _unfinished_note(thread)
    judgement = await ctx.review(summary)
    return judgement.text if judgement and not judgement.ok else ""


def _unfinished_note(thread: Thread) -> str:
    if not thread.unfinished:
        return ""
    names = ", ".join(one_line(path) for path in thread.unfinished)
    return (
        f"\nTeammates are still changing {names}. If the fault is theirs, leave it and hand in again: Crew will wait."
    )


async def run_check(ctx: AgentContext, command: str, task: str) -> Checked:
    thread = await ctx.thread()
    check = await execute_check(ctx.workspace, command, task, thread.id)
    await ctx.record(check)
    return check


async def execute_check(workspace: Workspace, command: str, task: str = "", thread: str = "") -> Checked:
    try:
        ran = await workspace.execute(command, CHECK_SECONDS)
    except CommandError as error:
        return Checked(task, command, False, str(error), thread=thread)
    return Checked(task, command, ran.exit_code == 0, check_output(ran, workspace.root), thread=thread)


def check_output(ran: Execution, root: Path) -> str:
    """What a check printed, with paths as commands take them, and how it ended if it failed."""
    ending = {0: "", None: f"[stopped after {CHECK_SECONDS} s]"}.get(ran.exit_code, f"[exit code {ran.exit_code}]")
    return f"{ran.output.replace(f'{root}/', '').rstrip()}\n{ending}".strip()


def check_failure(check: Checked) -> str:
    return f"The check `{check.command}` failed:\n{excerpt(check.output, 6000)}"


def excerpt(output: str, room: int) -> str:
    """A check's output in `room` characters, without the ruled lines that test runners draw."""
    return clip(re.sub(r"^\n?([=-])\1{19,}\n", "", output, flags=re.MULTILINE), room)


def output_faults(workspace: Workspace, task: Task) -> list[str]:
    """Each way in which a task's outputs are missing, or do not fit its schema or template."""
    return list(_output_faults(workspace, task))


def _output_faults(workspace: Workspace, task: Task) -> Iterator[str]:
    for path in task.outputs:
        try:
            if not exists(workspace, path):
                yield f"The output {path} does not exist."
            elif task.schema is not None and path.lower().endswith(".json"):
                yield from _schema_faults(path, read_text(workspace, path), task)
            elif task.template and path.lower().endswith(MARKDOWN):
                template, text = (read_text(workspace, p) for p in (template_path(task.template), path))
                yield from (
                    f"{path} does not follow its template: {fault}" for fault in template_faults(template, text)
                )
        except CommandError as error:
            yield str(error)


async def _citation_faults(ctx: AgentContext, thread: Thread) -> list[str]:
    if not thread.task or not {"web_search", "browse"} & set(ctx.agent.commands):
        return []

    def links_of(path: str) -> list[str]:
        return citations(read_text(ctx.workspace, path))

    cited = {path: await run_sync(links_of, path) for path in thread.task.outputs if path.lower().endswith(MARKDOWN)}
    if not (links := tuple(link for found in cited.values() for link in found)):
        return []
    known = await ctx.known_links()
    faults = [
        f"{path} cites what no agent fetched or found. Browse each, or remove it: {clip(' '.join(invented), 2000)}"
        for path, found in cited.items()
        if (invented := unknown(found, known))
    ]
    if not faults:  # a later task may quote this output without reading the files that its links came from
        await ctx.record(LinksSeen(links, thread=thread.id))
    return faults


def _schema_faults(path: str, text: str, task: Task) -> Iterator[str]:
    from crew.roles.verification.json_schema import misfits, schema_fault

    assert task.schema is not None
    if fault := schema_fault(task.schema):
        yield f"The task's own schema is faulty, so fail the task and say so. {fault}"
        return
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        yield f"{path} is not valid JSON: {error}"
    else:
        yield from (f"{path} does not fit its schema at {misfit}" for misfit in misfits(value, task.schema))
