"""The application: which run is shown, the command palette, and quitting."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

from anyio import to_thread
from textual import work
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from crew.memory.journal import controls
from crew.memory.journal.runs import RunFolder
from crew.protocols.events import StopAsked
from crew.tui.dialogs import Choice
from crew.tui.feed import Feed
from crew.tui.help import Help
from crew.tui.picker import Picker
from crew.tui.screen import RunScreen
from crew.tui.steering import Host
from crew.tui.theme import DARK, LIGHT, apply_themes

_COMMANDS = {
    "answer": ("Answer", "Answer a question, or review a guarded command"),
    "pause": ("Pause", "Start no new call or command"),
    "resume": ("Resume", "Continue the run"),
    "stop": ("Stop", "Stop the run; it can be resumed"),
    "budget": ("Budget", "Change the limits on dollars, tokens and minutes"),
    "cancel_task": ("Cancel task", "Cancel the selected task"),
    "rate": ("Rate", "Rate the run or the selected task, and leave a lesson"),
    "find": ("Find", "Search the conversation"),
    "view('talk')": ("Talk", "Show the conversation"),
    "view('plan')": ("Plan", "Show the task graph"),
    "view('files')": ("Files", "Show what changed in the workspace"),
    "view('memory')": ("Memory", "Search the team's notes"),
    "view('calls')": ("Calls", "Show where the money and the time went, call by call"),
    "request": ("Request", "Show the selected call's exact request, reply and cost"),
    "fork": ("Fork", "Start a new run from before the selected call, with a note"),
    "undo": ("Undo", "Take back the changes to the selected file, or of the selected task"),
    "app.pick": ("Runs", "Open another run"),
    "app.toggle_light": ("Light or dark", "Switch the colours"),
    "app.help": ("Help", "Show the keys"),
    "app.quit": ("Leave", "Close this view of the run"),
}


class CrewApp(App[None]):
    TITLE = "Crew"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+q", "quit", "Leave", priority=True),
        Binding("ctrl+p", "command_palette", "Commands", show=False, priority=True),
    ]

    def __init__(self, feed: Feed, host: Host, owned: bool = False) -> None:
        """`owned`: the parent process executes the run, so quitting asks whether to stop it."""
        super().__init__()
        self.run_screen = RunScreen(feed, host)
        self._own: RunFolder | None = feed.folder if owned else None
        self.forks: list[RunFolder] = []  # started from here, each in a background process
        self._leaving = False
        self.animation_level = "none"  # the tabs would animate an underline that is not shown
        apply_themes(self)

    def on_mount(self) -> None:
        self.push_screen(self.run_screen)

    def get_system_commands(self, screen: Screen[Any]) -> Iterator[SystemCommand]:
        for action, (title, purpose) in _COMMANDS.items():
            if screen is self.run_screen and screen.check_action(action, ()):
                yield SystemCommand(title, purpose, partial(screen.run_action, action))

    def action_toggle_light(self) -> None:
        self.theme = LIGHT.name if self.current_theme.dark else DARK.name
        self.run_screen.transcript.sync()

    def action_help(self) -> None:
        self.push_screen(Help())

    @work
    async def action_pick(self) -> None:
        folder = await self.push_screen_wait(Picker(self.run_screen.feed.folder))
        if folder and folder != self.run_screen.feed.folder:
            await self._open(folder)

    @work
    async def on_going_back_forked(self, forked: RunScreen.Forked) -> None:
        self.forks.append(forked.folder)
        await self._open(forked.folder)

    async def _open(self, folder: RunFolder) -> None:
        with self.run_screen.showing_errors():
            feed = await to_thread.run_sync(Feed, folder)
            while self.screen is not self.run_screen:  # a dialog opened meanwhile is about the other run
                await self.pop_screen()
            self.run_screen = RunScreen(feed, self.run_screen.host)
            await self.switch_screen(self.run_screen)

    async def action_quit(self) -> None:
        if self._own and self._own.live and not self._leaving:
            self._ask_before_leaving(self._own)
        else:
            self.exit()

    @work
    async def _ask_before_leaving(self, run: RunFolder) -> None:
        self._leaving = True
        text = "It can go on here with plain progress, or stop now and be resumed later."
        labels = {"leave": "Let it go on", "stop": "Stop it", "stay": "Stay"}
        choice = await self.push_screen_wait(Choice(f"Run {run.id} is still going", text, labels))
        self._leaving = False
        with self.run_screen.showing_errors():
            if choice == "stop":
                controls.post(run, StopAsked())
            if choice in ("leave", "stop"):
                self.exit()
