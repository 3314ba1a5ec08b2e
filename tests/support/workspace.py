"""A real workspace and its commands, with no run around them."""

from dataclasses import dataclass

from crew.memory.versions import Versions
from crew.protocols import events as ev
from crew.protocols.records import Budget
from crew.protocols.secrets import Secrets
from crew.protocols.state import State
from crew.roles.catalog import BUILTINS
from crew.workspace.rules import Rules
from crew.workspace.shared import SharedWorkspace
from crew.workspace.undo import undo


class Bench:
    def __init__(self, folder, files=(), **rules):
        self.root = folder / "work"
        self.store = folder / "run"
        self.root.mkdir()
        for path, content in dict(files).items():
            self.put(path, content)
        self.rules = Rules(**{"sandbox": "none"} | rules)
        self.state = State([ev.RunStarted("r1", "goal", str(self.root), "team", Budget(1, 1, 1, 1))])
        self.changes = []
        self.versions = Versions(self.store)
        self.restart()

    def restart(self):
        """Forget all that is not on disk."""
        self.versions.close()
        self.versions = Versions(self.store)
        self.shared = SharedWorkspace(self.root, self.versions, self.rules, self.record)

    async def record(self, events):
        for event in events:
            self.state.apply(event)
            if not isinstance(event, ev.Warned):  # those are in the state
                self.changes.append(event)

    def put(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def files(self):
        found = (path for path in self.root.rglob("*") if path.is_file())
        return {str(path.relative_to(self.root)): path.read_bytes().decode("latin-1") for path in found}

    def changed(self):
        return sorted((event.thread, event.path) for event in self.changes)

    def view(self, thread="a", writable=None):
        if thread not in self.state.threads:
            self.state.apply(ev.ThreadOpened(thread=thread, agent="coder", kind="lead", brief=""))
        return self.shared.view(thread, writable)

    async def call(self, name, thread="a", writable=None, **args):
        ctx = _Context(self.view(thread, writable), self.state.threads[thread])
        result = await BUILTINS[name].run(ctx, BUILTINS[name].check(args))
        self.state.apply(ev.CommandFinished("call", result.text, seen=result.seen, part=result.part, thread=thread))
        return result

    async def text(self, name, **args):
        return (await self.call(name, **args)).text

    async def shell(self, command, thread="a"):
        return await self.text("shell", command=command, thread=thread)

    def undo(self):
        return undo(self.state, self.versions)


@dataclass
class _Context:
    workspace: object
    own: object
    secrets = Secrets([])

    async def thread(self):
        return self.own
