"""Telling a run's thread what its journal says."""

from collections import defaultdict
from contextlib import aclosing

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from crew.memory.journal.follow import follow
from crew.protocols import events as ev
from crew.protocols.records import HUMAN
from crew.protocols.state import State
from crew.service.journals import is_real_end
from crew.service.service import Service
from crew.service.slack import messages
from crew.service.slack.sending import Sender
from crew.service.slack.threads import PREFIX, Thread

_SECONDS_PER_UPDATE = 1.5  # Slack allows an app about 50 edits a minute, in all its threads together
_LEAST_SECONDS = 3


class Reporter:
    def __init__(self, group: TaskGroup, service: Service, sender: Sender) -> None:
        self._group, self._service, self._store, self._sender = group, service, service.store, sender
        self._turns: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)  # a resumed run's report follows the last
        for run in dict.fromkeys([*self._store.unfinished_reports(), *service.carrier.line]):
            self.begin(run)

    def begin(self, run: str) -> None:
        if run.startswith(PREFIX) and self._service.has(run):
            self._store.mark_report(run, unfinished=True)
            self._group.start_soon(self._see_through, run)

    async def _see_through(self, run: str) -> None:
        try:
            async with self._turns[run]:
                await self._report(run)
            if not self._turns[run].locked():
                del self._turns[run]
                self._store.mark_report(run, unfinished=False)
            state = await run_sync((folder := self._service.find(run)).state)
            if state.status in ("done", "failed") and state.mail.unread_from_person():  # it came in the last moment
                await self._service.resume(folder, {})
        except Exception as fault:  # noqa: BLE001 - whatever it is, the runs and the other threads go on
            self._service.log(self._service.secrets.scrub(f"Run {run}: Slack hears no more of it for now. {fault}"))

    async def _report(self, run: str) -> None:
        thread, folder, state = Thread.of(run), self._service.find(run), State()
        told, progress_ts = self._store.report(run)
        news: list[tuple[int, ev.Event]] = []
        shown, due = None, 0.0

        async def catch_up(last: bool) -> None:
            nonlocal told, progress_ts, shown, due
            progress = messages.progress(self._service.describe(state))
            if progress != shown and (last or anyio.current_time() >= due):
                if progress_ts:
                    await self._sender.update(thread, progress_ts, progress)
                else:
                    progress_ts = await self._sender.post(thread, progress)
                    self._store.save_report(run, told, progress_ts)
                shown = progress
                due = anyio.current_time() + max(_LEAST_SECONDS, _SECONDS_PER_UPDATE * len(self._turns))
            while news:
                told, event = news.pop(0)
                if post := _post_about(event, state):
                    await self._sender.post(thread, post)
                    self._store.save_report(run, told, progress_ts)

        async with aclosing(follow(folder)) as batches:
            async for batch in batches:
                for _, event in batch:
                    state.apply(event)
                news += [(seq, event) for seq, event in batch if seq > told]
                if not batch:
                    await catch_up(last=False)
        state.mark_dead()
        await catch_up(last=True)


def _post_about(event: ev.Event, state: State) -> messages.Post | None:
    """`state` may be ahead of the event, which is then no longer worth a word."""
    if isinstance(event, ev.Asked) and event.id in state.questions:
        return messages.question(event, state.started.run)
    if isinstance(event, ev.Message) and event.to == HUMAN:
        return messages.plain("An agent has written.", f"{event.sender} says:", event.text)
    if isinstance(event, ev.RunEnded) and is_real_end(event):
        return messages.ending(event, state)
    return None
