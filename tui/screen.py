"""The main screen: one run's panes, its key bindings, and the polling that keeps them up to date."""

import asyncio
import time
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import ContentSwitcher, Footer, Tab, Tabs

from crew.memory.journal.controls import addressee
from crew.memory.journal.follow import POLL_SECONDS
from crew.protocols.calls import ModelCall
from crew.protocols.errors import CrewError
from crew.protocols.records import ALL
from crew.protocols.threads import TaskState
from crew.tui.calls import CallList, CallsView
from crew.tui.composer import Composer
from crew.tui.feed import TEAM, Feed, Scope
from crew.tui.files import Files
from crew.tui.finder import Finder
from crew.tui.going_back import GoingBack
from crew.tui.memory_search import MemorySearch
from crew.tui.plan import Plan
from crew.tui.questions import Question
from crew.tui.rows import Rows
from crew.tui.sidebar import Agents, Chosen, Tasks
from crew.tui.status import Banner, Meters, Title
from crew.tui.steering import Host
from crew.tui.transcript import Transcript

VIEWS = {"talk": "Talk", "plan": "Plan", "files": "Files", "memory": "Memory", "calls": "Calls"}
_EVENTS_PER_POLL = 5000


class RunScreen(GoingBack):
    AUTO_FOCUS = "Composer"
    HORIZONTAL_BREAKPOINTS = [(0, "-tiny"), (70, "-narrow"), (100, "-medium"), (140, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f1", "app.help", "Help"),
        Binding("ctrl+g", "answer", "Answer", show=False),
        Binding("ctrl+f", "find", "Find", priority=True),
        Binding("ctrl+r", "pause", "Pause"),
        Binding("ctrl+r", "resume", "Resume"),
        Binding("ctrl+s", "stop", "Stop", show=False),
        Binding("ctrl+l", "budget", "Budget", show=False),
        Binding("ctrl+n", "rate", "Rate"),
        Binding("ctrl+o", "app.pick", "Runs", show=False),
        Binding("escape", "back", show=False),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
        # With priority, since the input line has a use of its own for F6.
        *(Binding(f"f{number}", f"view('{view}')", show=False, priority=True) for number, view in enumerate(VIEWS, 2)),
    ]

    def __init__(self, feed: Feed, host: Host) -> None:
        super().__init__(feed, host)
        self.transcript, self.composer = Transcript(feed), Composer(feed)
        self._agents, self._tasks, self._plan, self._files = Agents(feed), Tasks(feed), Plan(feed), Files(feed)
        self._title, self._meters, self._banner = Title(feed), Meters(feed), Banner(feed)
        self._finder, self._views = Finder(self.transcript), ContentSwitcher(initial="talk")
        self._calls = CallsView(feed)
        self._error = ""
        self._last_status: object = None

    def compose(self) -> ComposeResult:
        tabs = Tabs(*(Tab(label, id=f"tab-{view}") for view, label in VIEWS.items()))
        tabs.can_focus = False
        yield Horizontal(self._title, tabs, id="top")
        yield self._meters
        with self._views:
            yield Horizontal(Vertical(self._agents, self._tasks, id="side"), self.transcript, id="talk")
            yield from (self._plan, self._files, MemorySearch(self.feed, self.host), self._calls)
        yield from (self._banner, self._finder, self.composer, Footer(compact=True))

    def on_mount(self) -> None:
        self._sync()
        self._poll_forever()

    def on_unmount(self) -> None:
        self.feed.close()

    @work
    async def _poll_forever(self) -> None:
        """Poll less often when drawing is slow, to leave time for key presses."""
        while True:
            began = time.thread_time()
            await asyncio.sleep(POLL_SECONDS)
            await asyncio.sleep(min(5 * (time.thread_time() - began), 4 * POLL_SECONDS))
            self.call_later(self.catch_up)

    def catch_up(self) -> None:
        try:
            changed, self._error = self.feed.poll(_EVENTS_PER_POLL), ""
        except CrewError as error:
            changed, self._error = False, str(error)
        state = self.feed.state
        status = state.status, state.paused, self.busy, self._error, bool(state.mail.unread_from_person())
        if status != self._last_status:
            self._last_status, changed = status, True
            self.refresh_bindings()
        if isinstance(top := self.app.screen, Question) and top.asked.id not in state.questions:
            top.dismiss(None)  # answered elsewhere, or its task has ended
        if changed:
            self._sync()
        elif state.clock_runs:
            self._meters.refresh()

    def _sync(self) -> None:
        self._title.refresh()
        self._meters.refresh()
        self._banner.sync(self.busy, self._error)
        self.composer.sync()
        match self._views.current:
            case "plan":
                self._plan.sync()
            case "files":
                self._files.sync()
            case "calls":
                self._calls.sync()
            case "talk":
                self._agents.sync()
                self._tasks.sync()
                self.transcript.show_new_events()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        state, running = self.feed.state, self.feed.running
        match action:
            case "pause":
                return running and not state.paused
            case "resume":
                return state.paused if running else state.status == "stopped" or bool(state.mail.unread_from_person())
            case "stop":
                return running
            case "answer":
                return bool(state.questions)
            case "undo":
                return not running
            case "page":
                return self._views.current == "talk" and not isinstance(self.focused, Rows)
        return True

    def on_tabs_tab_activated(self, activated: Tabs.TabActivated) -> None:
        self.action_view(str(activated.tabs.active).removeprefix("tab-"))

    def action_view(self, view: str) -> None:
        if view != self._views.current:
            self._close_finder()
            self._views.current = view
            self.query_one(Tabs).active = f"tab-{view}"
            self._sync()
            self.set_focus(self.composer if view == "talk" else self.query(f"#{view} > *").first())

    def action_page(self, step: int) -> None:
        self.transcript.scroll_lines(step * max(self.transcript.size.height - 2, 1))

    def action_find(self) -> None:
        self.action_view("talk")
        self.composer.display = False
        self._finder.open()

    def _close_finder(self) -> None:
        self._finder.close()
        self.composer.display = True

    def action_back(self) -> None:
        """Go back one step: close the search or the view, scroll to the end, then select the whole team."""
        if self._finder.display:
            self._close_finder()
        elif self._views.current != "talk":
            self.action_view("talk")
        elif self.transcript.following and self.composer.has_focus:
            self._choose(TEAM)
        else:
            self.transcript.action_follow()
        self.set_focus(self.composer)

    def _selected_task(self) -> TaskState | None:
        scope = (self._plan.graph.current if self._views.current == "plan" else None) or self.composer.scope
        return self.feed.state.tasks[scope.name] if scope.kind == "task" else None

    def action_rate(self) -> None:
        selected = self._selected_task()
        self.rate(selected.task if selected else None)

    def action_cancel_task(self) -> None:
        if not (task := self._selected_task()):
            self.notify("Select a task first.")
        elif task.open:
            self.cancel(task.task.id)
        else:
            self.notify(f"That task has ended already: {task.status}.")

    def action_undo(self) -> None:
        if self._views.current == "files" and (path := self._files.selected):
            self.undo_file(path)
        elif self._views.current in ("talk", "plan") and (task := self._selected_task()):
            self.undo_task(task.task.id)
        else:
            self.notify("First select a task (F3) or a file (F4).")

    def action_request(self) -> None:
        if call := self._selected_call():
            self.show_request(call)

    def action_fork(self) -> None:
        if call := self._selected_call():
            self.fork(call)

    def _selected_call(self) -> ModelCall | None:
        """From another view, this goes to the list of calls, where the user can select one."""
        if self._views.current == "calls":
            return self._calls.list.selected
        self.action_view("calls")
        self.notify("Select a call. Enter shows its request, and f forks from it.")
        return None

    def on_call_list_opened(self, opened: CallList.Opened) -> None:
        self.show_request(opened.call)

    def on_chosen(self, chosen: Chosen) -> None:
        self._choose(chosen.scope)
        if chosen.entered:
            self.action_view("talk")
            self.set_focus(self.composer)

    def _choose(self, scope: Scope) -> None:
        self._agents.point_at(scope)
        self._tasks.point_at(scope)
        if scope.kind == "task":
            self._plan.graph.point_at(scope)
        if scope != self.composer.scope:
            self.composer.scope = scope
            self.composer.sync()
            self.transcript.show(scope)

    def on_composer_sent(self, sent: Composer.Sent) -> None:
        if self.say(sent.to, sent.text, sent.interrupt) if sent.text else self._go_to(sent.to):
            self.catch_up()
            self.transcript.action_follow()
        else:
            self.composer.put(sent.typed + self.composer.text)

    def _go_to(self, name: str) -> bool:
        state = self.feed.state
        with self.showing_errors():
            name = addressee(state, name or ALL)
            self._choose(TEAM if name == ALL else Scope("agent" if name in state.agents else "task", name))
            self.action_view("talk")
            return True
        return False
