"""Posts a run's progress, questions and result to its Slack thread."""

from collections import defaultdict
from contextlib import aclosing

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from crew.memory.journal.follow import follow
from crew.protocols import events as ev
from crew.protocols.records import HUMAN
from crew.protocols.state import State
from crew.service.run_pool import is_final_end
from crew.service.service import Service
from crew.service.slack import messages
from crew.service.slack.sending import PREFIX, Sender, Thread

_SECONDS_PER_UPDATE = 1.5  # Slack allows an app about 50 edits a minute, in all its threads together
_MIN_UPDATE_SECONDS = 3


class Reporter:
    """Follows each run that began in Slack. Its position is stored, so a restart repeats no posts."""

    def __init__(self, group: TaskGroup, service: Service, sender: Sender) -> None:
        self._group, self._service, self._store, self._sender = group, service, service.store, sender
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)  # one report at a time for each run
        for run in dict.fromkeys([*self._store.unfinished_reports(), *service.pool.runs]):
            self.begin(run)

    def begin(self, run: str) -> None:
        if run.startswith(PREFIX) and self._service.has(run):
            self._store.mark_report(run, unfinished=True)
            self._group.start_soon(self._report_to_end, run)

    async def _report_to_end(self, run: str) -> None:
        try:
            async with self._locks[run]:
                await self._report(run)
            if not self._locks[run].locked():
                del self._locks[run]
                self._store.mark_report(run, unfinished=False)
            state = await run_sync((folder := self._service.find(run)).state)
            if state.status in ("done", "failed") and state.mail.unread_from_person():  # it arrived as the run ended
                await self._service.resume(folder, {})
        except Exception as fault:  # noqa: BLE001 - whatever it is, the runs and the other threads go on
            self._service.log(self._service.secrets.scrub(f"Run {run}: reporting to Slack has stopped. {fault}"))

    async def _report(self, run: str) -> None:
        thread, folder, state = Thread.of(run), self._service.find(run), State()
        posted_seq, progress_ts = self._store.report(run)
        news: list[tuple[int, ev.Event]] = []
        shown, due = None, 0.0

        async def catch_up(last: bool) -> None:
            nonlocal posted_seq, progress_ts, shown, due
            progress = messages.progress(self._service.describe(state))
            if progress != shown and (last or anyio.current_time() >= due):
                if progress_ts:
                    await self._sender.update(thread, progress_ts, progress)
                else:
                    progress_ts = await self._sender.post(thread, progress)
                    self._store.save_report(run, posted_seq, progress_ts)
                shown = progress
                due = anyio.current_time() + max(_MIN_UPDATE_SECONDS, _SECONDS_PER_UPDATE * len(self._locks))
            while news:
                posted_seq, event = news.pop(0)
                if post := _post_about(event, state):
                    await self._sender.post(thread, post)
                    self._store.save_report(run, posted_seq, progress_ts)

        async with aclosing(follow(folder)) as batches:
            async for batch in batches:
                for _, event in batch:
                    state.apply(event)
                news += [(seq, event) for seq, event in batch if seq > posted_seq]
                if not batch:
                    await catch_up(last=False)
        state.mark_dead()
        await catch_up(last=True)


def _post_about(event: ev.Event, state: State) -> messages.Post | None:
    """The post for an event, if any. `state` may be ahead of it, so a question that was answered since gets none."""
    if isinstance(event, ev.Asked) and event.id in state.questions:
        return messages.question(state.questions[event.id], state.started.run)
    if isinstance(event, ev.Message) and event.to == HUMAN:
        return messages.plain("An agent has written.", f"{event.sender} says:", event.text)
    if isinstance(event, ev.RunEnded) and is_final_end(event):
        return messages.ending(event, state)
    return None
