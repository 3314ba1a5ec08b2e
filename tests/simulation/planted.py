"""Bugs that are put into Crew for a moment, to show that the checks can fail."""

from dataclasses import dataclass
from unittest import mock

from crew.learning.batch.engine import Batch
from crew.memory.journal.recorder import Recorder
from crew.memory.journal.store import Journal
from crew.models.ledger import Ledger
from crew.protocols.findings import Findings
from crew.protocols.secrets import Secrets
from crew.protocols.spending import Accounts
from crew.roles.catalog import BUILTINS
from crew.roles.commands import ending
from crew.roles.supervision.supervisor import Supervisor
from crew.runtime.coordinator import Coordinator
from crew.runtime.live_journal import LiveJournal
from crew.workspace.shared import SharedWorkspace
from crew.workspace.tree import Tree
from tests.simulation.schedules import Schedule

_RANDOM_TRIES = 300


@dataclass(frozen=True)
class Bug:
    name: str
    promise: int | str  # the one that it should be seen to break
    patch: object
    scenario: str
    fault: str = ""  # the one that brings it out; "random" if it takes a random schedule
    near: str = ""  # how the paths of the points to try start
    gives_up: bool = False
    then: str = ""  # a second fault, which is tried at each point after the first

    def schedules(self, points):
        """Those that may bring it out, given the scenario's points."""
        if self.fault == "random":
            return [Schedule(self.scenario, seed, disturbed=True) for seed in range(_RANDOM_TRIES)]
        near = [number for number, (_, path) in enumerate(points) if path.startswith(self.near)]
        faults = [{number: self.fault} for number in reversed(near)] if self.fault else [{}]
        if self.then:
            faults = [first | {later: self.then} for first in faults for later in range(min(first) + 1, len(points))]
        return [Schedule(self.scenario, faults=each, gives_up=self.gives_up) for each in faults]


async def _nothing(*_):
    return ""


def _never_sync(journal, rows, drafts=None, sync=True, wait=True, append=Journal.append):
    append(journal, rows, drafts, False, wait)


def _count_twice(journal, event, view=None, fold=LiveJournal._fold):
    journal.state.asked += 1
    fold(journal, event, view)


def _without(owner, name, result=None):
    return mock.patch.object(owner, name, lambda *_: result)


def _skipping(owner, name):
    return mock.patch.object(owner, name, _nothing)


_JOURNAL = "home/runs/r/journal"
BUGS = [
    Bug("A task is done unchecked", 1, _skipping(ending, "find_fault"), "attempts"),
    Bug("Any call fits the budget", 2, _without(Ledger, "fits", True), "compaction", "random"),
    Bug("A call in flight at a crash is free", 2, _without(Accounts, "abandon_calls"), "messages", "kill", _JOURNAL),
    Bug("A batch trusts its index", 3, _without(Batch, "_stored"), "batch", "power", "home/batches/b/runs"),
    Bug("Crew acts before it has recorded", 2, _skipping(Recorder, "flush"), "messages", "kill", _JOURNAL),
    Bug(
        "The journal is never synced",
        3,
        mock.patch.object(Journal, "append", _never_sync),
        "approvals",
        "power",
        "work",
    ),
    Bug("Files are never synced", 1, _without(Tree, "sync"), "team", "power", _JOURNAL),
    Bug(
        "A cut-off command runs again",
        3,
        mock.patch.dict(vars(BUILTINS["shell"]), recovery="journal"),
        "parallel",
        "kill",
        "work/out",
    ),
    Bug("A last message is left unread", 4, _without(Coordinator, "_has_late_message"), "approvals", "random"),
    Bug("Loops go unnoticed", 5, _without(Supervisor, "observe"), "team"),
    Bug("Secrets are not masked", 6, mock.patch.object(Secrets, "spans", lambda *_: []), "protected"),
    Bug(
        "A cut-off command's changes are missed",
        7,
        _skipping(SharedWorkspace, "recover"),
        "parallel",
        "kill",
        "work",
        True,
    ),
    Bug(
        "A recorded change is never written",
        7,
        _skipping(SharedWorkspace, "finish_changes"),
        "attempts",
        "kill",
        "work/.crew",
        True,
    ),
    Bug(
        "What a killed process wrote is taken for synced",
        7,
        _skipping(SharedWorkspace, "_sync_earlier_writes"),
        "history",
        "kill",
        "home/runs/r/git",
        then="power",
    ),
    Bug("A weakened check counts", 8, _without(Findings, "add"), "weakened"),
    Bug(
        "The live state has what no event says",
        "replay",
        mock.patch.object(LiveJournal, "_fold", _count_twice),
        "approvals",
    ),
]
