"""Acting on what people write and click in Slack."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from crew.memory.journal.runs import RunFolder
from crew.protocols.errors import CrewError
from crew.protocols.records import ALL
from crew.protocols.state import State
from crew.protocols.text import plain_name
from crew.service.catalog import choose_team
from crew.service.service import Service
from crew.service.slack import messages
from crew.service.slack.sending import Sender, Thread

_NEW_MESSAGE_SUBTYPES = (None, "thread_broadcast", "file_share")  # other subtypes are edits, joins and the like
_NOT_ALLOWED = "You are not among those who may use Crew here. Ask whoever runs it to add you or this channel."
_LABELLED = re.compile(r"@([\w.-]+)[:,]?\s+(.+)|([\w.-]+):\s+(.+)", re.DOTALL)
_LINK = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


@dataclass
class Listener:
    """Turns Slack messages and button clicks into calls to the service."""

    group: TaskGroup
    service: Service
    sender: Sender
    allowed: Collection[str]
    me: str  # the bot's user id
    _one_at_a_time: anyio.Lock = field(default_factory=anyio.Lock)

    async def on_message(self, event: dict[str, Any]) -> None:
        """Handle a message once, though a mention comes as both `app_mention` and `message`, and Slack may retry."""
        user, raw = event.get("user"), event.get("text") or ""
        if not user or user == self.me or event.get("bot_id") or event.get("subtype") not in _NEW_MESSAGE_SUBTYPES:
            return
        thread = Thread(event["channel"], event.get("thread_ts") or event["ts"])
        text, mentions = re.subn(rf"<@{self.me}(\|[^>]*)?>[:,]?", "", raw)
        message, store = f"{thread.channel}-{event['ts']}", self.service.store
        async with self._one_at_a_time:
            has_run = self.service.has(thread.run)
            if store.has_handled(message) or not (event["ts"] != thread.ts if has_run else mentions):
                return
            try:
                self._require_allowed(user, thread)
                if has_run:
                    await self._steer(self.service.find(thread.run), as_typed(text), bool(mentions))
                else:
                    await self._start(thread, as_typed(text))
            except CrewError as error:
                self._explain(thread, user, error)
            store.mark_handled(message)

    async def on_click(self, body: dict[str, Any]) -> None:
        user, message, action = body["user"]["id"], body["message"], body["actions"][0]
        thread = Thread(body["channel"]["id"], message.get("thread_ts", ""))
        try:
            self._require_allowed(user, thread)
            answer = messages.ANSWERS[action["action_id"]]
            await self.service.answer(self.service.find(thread.run), action["value"], answer)
        except CrewError as error:
            self._explain(thread, user, error)
        else:
            decided = messages.decided(message["blocks"], action["action_id"], user)
            self.group.start_soon(self.sender.update, thread, message["ts"], decided)

    def _require_allowed(self, user: str, thread: Thread) -> None:
        if user not in self.allowed and thread.channel not in self.allowed:
            raise CrewError(_NOT_ALLOWED)

    def _explain(self, thread: Thread, user: str, error: CrewError) -> None:
        # Slack shows no ephemeral message in a thread that has no replies yet.
        where = thread if self.service.has(thread.run) else Thread(thread.channel, "")
        self.group.start_soon(self.sender.post_ephemeral, where, user, self.service.secrets.scrub(str(error)))

    async def _start(self, thread: Thread, text: str) -> None:
        team, goal = _labelled(text, self.service.teams)
        if not goal and not choose_team(self.service.teams, team, {}, {}).team.goal:
            raise CrewError("Mention me with a goal, as in: @Crew write a haiku to haiku.md")
        await self.service.submit(goal, team, {}, {}, thread.run)

    async def _steer(self, folder: RunFolder, text: str, mentioned: bool) -> None:
        state, word = await run_sync(folder.state), plain_name(text).rstrip(".!")
        running = state.status == "running"
        if word == "stop":
            self.service.stop(folder)
            return
        if not (running or mentioned):  # thanks and talk under a result must not spend money
            raise CrewError("That run is over, so its agents did not get this. Mention me in the thread to go on.")
        if word != "resume":
            await self._forward(folder, state, text)
        if not running:
            await self.service.resume(folder, {})

    async def _forward(self, folder: RunFolder, state: State, text: str) -> None:
        """Send text as an answer or a message. It never approves a command: only the button does."""
        questions = [id for id, asked in state.questions.items() if asked.kind == "question"]
        label, rest = _labelled(text, [*questions, *state.agents, *state.tasks, ALL])
        if (to := label or next(iter(questions), ALL)) in questions:
            await self.service.answer(folder, to, rest)
        else:
            await self.service.say(folder, to, rest)


def _labelled(text: str, names: Collection[str]) -> tuple[str | None, str]:
    """Splits `name: text` or `@name text`, if that is one of the names."""
    if match := _LABELLED.fullmatch(text):
        for name in names:
            if plain_name(name) == plain_name(match[1] or match[3]):
                return name, match[2] or match[4]
    return None, text


def as_typed(text: str) -> str:
    """Undo Slack's escapes and links: it sends `main.py` as `<http://main.py|main.py>`."""

    def unlink(match: re.Match[str]) -> str:
        target, label = match[1], match[2]
        if target[0] in "@#!":
            return target[0].replace("!", "@") + (label or target[1:]).lstrip("@")
        if not label or target in (f"http://{label}", f"mailto:{label}", f"tel:{label}", label):
            return label or target
        return f"{label} ({target})"

    return _LINK.sub(unlink, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()
