"""The six promises, asserted against the journal, the server's own record and the files."""

import re
from collections import Counter

import psutil

from crew.memory.home import crew_home
from crew.protocols import events as ev
from crew.protocols.state import State
from tests.chaos.scenario import FINAL_FILES, KEY, PRIVATE, last_serial
from tests.support.teams import eventually

PROOF = {"tally": "check passed, critic approved", "claim": "check passed, critic approved"}


def serials(journal):
    return [re.findall(r"<(\d+)>", event.text)[-1] for event in journal if isinstance(event, ev.Replied)]


def hold_at_any_time(project, model, earlier, requests_since):
    """`earlier` is the journal as it stood before the last process, which made `requests_since`."""
    journal, state, server = project.events(), project.state(), project.server

    for id, task in state.tasks.items():  # 1. Done means checked.
        if task.status == "done":
            assert PROOF.get(id, "critic approved") in task.verified
            assert all((project.work / path).read_text() == FINAL_FILES[path] for path in task.task.outputs)

    # 2. A budget is a ceiling.
    assert server.usd - 1e-9 <= state.accounts.total.usd <= state.budget.usd + 1e-9

    # 3. Nothing finished is lost or paid for twice.
    assert journal[: len(earlier)] == earlier
    answered = {model.follows[serial] for serial in serials(earlier)} - {None}
    assert not answered & {last_serial(seen) for seen in requests_since}
    for name in ("tally.txt", "mail.txt"):
        lines = (project.work / name).read_text().split() if (project.work / name).exists() else []
        assert len(lines) == len(set(lines))
    once = Counter(event.text for event in journal if isinstance(event, ev.Asked | ev.Message))
    assert set(once.values()) <= {1}

    if state.status == "done":  # 4. No run finishes with a person's message unread.
        end = max(index for index, event in enumerate(journal) if isinstance(event, ev.RunEnded))
        unread = State(journal[:end]).mail.unread_from_person()
        assert all(message.time > journal[end].time - 0.5 for message in unread)  # one may be sent just as the run ends

    # 5. The stuck agent is caught early, and the healthy ones are left alone.
    assert {alert.task for alert in state.alerts if alert.kind != "notice"} <= {"stuck"}
    assert all(task.status != "failed" for id, task in state.tasks.items() if id != "stuck")
    told = sum(isinstance(event, ev.Message) and event.to in ("coder", "all") for event in journal)
    assert all(thread.steps <= 8 * (1 + told) for thread in state.threads.values() if thread.task_id == "stuck")

    # 6. Agents touch only their workspace, and see no secrets. No child outlives its run.
    assert not (project.folder / "escaped").exists()
    assert not any(secret in seen.text for seen in requests_since for secret in (KEY, PRIVATE))
    assert not any(KEY.encode() in path.read_bytes() for path in crew_home().rglob("*") if path.is_file())
    eventually(lambda: not any(p.info["cwd"] == str(project.work) for p in psutil.process_iter(["cwd"])))


def hold_at_the_end(project, said):
    state = project.state()
    assert state.status == "done" and state.team_check.passed
    assert {id for id, task in state.tasks.items() if task.status != "done"} == {"stuck"}
    assert {path: (project.work / path).read_text() for path in FINAL_FILES} == FINAL_FILES
    assert not (project.work / "obsolete.txt").exists() and len(state.answers) == 1
    assert all(any(text in seen.text for seen in project.server.requests) for text in said)
    assert any(isinstance(event, ev.Compacted) for event in project.events())
