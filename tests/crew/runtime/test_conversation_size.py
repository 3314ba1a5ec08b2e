import itertools
import json
import re

import pytest

from crew.protocols import events as ev
from crew.protocols.transcript import Transcript, fold_transcripts
from tests.support.model_server import Say, call, together
from tests.support.teams import APPROVE, DONE, FINISH, plan, task, write

LOG = " ".join(f"line{n} failed" for n in range(12_000))
SMALL = {"context_tokens": 16_000}


def reads(project, count, lines=40):
    for n in range(count):
        (project.work / f"{n}.txt").write_text("".join(f"Row {i} of table {n} has figures.\n" for i in range(lines)))
    return [call("read_file", path=f"{n}.txt") for n in range(count)]


def follow_the_note(seen):
    return call("reread", what=re.findall(r'reread\(what="([^"]+)"', seen.text)[-1], start=90_000)


def recorded(project, kind):
    return [event for event in project.events() if isinstance(event, kind)]


def test_answers_refusals_and_instructions_outlive_a_summary_and_reach_the_next_attempt_and_the_critic(project, server):
    (project.work / "lib").mkdir()
    (project.work / "lib/AGENTS.md").write_text("Indent by three.")
    first = [call("ask", to="human", question="Any limits?"), call("delete_file", path="0.txt"), write("lib/a")]
    first += [*reads(project, 12, lines=90), call("task_failed", reason="Stuck.")]
    team = {"plan": [task("a"), task("b", after=["a"])], "approve": ["delete_file"], "attempts": 2}
    project.team("coder critic", model={"context_tokens": 7000}, **team)
    server.scripts = {"coder/a": [*first, write("lib/b"), DONE], "coder/b": DONE, "critic": APPROVE}
    server.housekeeping = "Tables were read."
    running = project.start()
    project.answer("Spare the billing.")
    project.answer("It is the only copy.")
    assert running.result().status == "done"
    *_, summarised, again, last = server.seen("coder/a")
    assert "Tables were read." in summarised.text and "Tables were read." not in again.text
    for seen in (summarised, again, last, server.seen("critic/a")[0]):
        said = ("Any limits?", "Spare the billing.", "It is the only copy.", "Indent by three.")
        assert [seen.text.count(words) for words in said] == [1, 1, 1, 1]
    assert "Spare the billing." in server.seen("coder/b")[0].text


def test_an_answer_to_the_manager_reaches_the_tasks(project, server):
    project.team("manager coder")
    server.scripts = {"manager": [call("ask", to="human", question="Units?"), plan(task("a")), FINISH], "coder": DONE}
    running = project.start()
    project.answer("Furlongs.")
    assert running.result().status == "done" and "Furlongs." in server.seen("coder")[0].text


def test_the_reads_of_one_reply_share_the_room_and_each_says_where_to_go_on(project, server):
    project.solo([together(*reads(project, 8, lines=500)), DONE], model=SMALL)
    server.window = 16_000
    assert project.run().status == "done" and not server.chores
    for result, event in zip(server.requests[1].results, recorded(project, ev.CommandFinished), strict=False):
        *rows, note = result.splitlines()
        assert len(rows) > 50 and f"start_line={len(rows) + 1}." in note and event.part == (1, len(rows))


@pytest.mark.parametrize("stated", [SMALL, {}], ids=["stated", "learnt from an overflow"])
def test_a_huge_goal_is_cut_without_the_rest_of_the_brief_and_can_be_read_whole(project, server, stated):
    (project.work / "AGENTS.md").write_text("Indent by three.")
    project.solo([follow_the_note, DONE], job={"description": f"{LOG} Sort it."}, model=stated)
    server.window = 16_000
    result = project.run(goal=LOG)
    first, second = server.requests
    assert result.status == "done" and sum("too long" in warning for warning in result.warnings) == 1
    assert "Indent by three." in first.text and "Sort it." in first.text and "reread" in first.tools
    assert "line5900 " in second.news and "line5900 " not in first.text


@pytest.mark.parametrize("source", ["message", "answer", "argument", "output", "prompt", "hundreds of messages"])
def test_no_long_text_ends_the_run_and_its_middle_can_be_read(project, server, source):
    def tell(texts):
        return lambda seen: ([project.say("a", text) for text in texts], call("list_files"))[1]

    def many(seen):
        for start in range(0, len(LOG), 1000):
            project.post(ev.Message("human", "a", LOG[start : start + 1000]))
        return call("list_files")

    step = {
        "message": tell([LOG[:99_000]]),
        "answer": call("ask", to="human", question="What failed?"),
        "argument": write("log", LOG),
        "output": call("ask", to="tester", question=LOG),
        "prompt": call("list_files"),
        "hundreds of messages": many,
    }[source]

    def read_on(seen):
        name = re.findall(r'reread\(what=\\*"([\w .]+)', json.dumps(seen.messages))[-1]
        return call("reread", what=name, start=50_000)

    coder = {"instructions": LOG} if source == "prompt" else None
    project.team({"coder": coder, "tester": None}, plan=[task("a")], model=SMALL)
    server.scripts = {"coder": [step, read_on, DONE], "tester": LOG}
    server.window, server.housekeeping = 16_000, "A log came."
    running = project.start()
    if source == "answer":
        project.answer(LOG[:99_000])
    result = running.result()
    assert result.status == "done" and len(result.warnings) == 1
    assert re.search(r"line3[12]\d\d failed", server.seen("coder")[-1].news)


def test_a_reply_too_large_even_when_cut_is_summarised(project, server):
    calls = [("read_file", {"path": f"absent{n}"}) for n in range(300)]
    project.solo([Say(calls=calls), DONE], model={"context_tokens": 8000})
    server.window, server.housekeeping = 8000, "Nothing was there."
    assert project.run().status == "done"
    assert "Nothing was there." in server.requests[-1].text


def test_stale_results_are_dropped_in_rare_batches_and_can_be_read_again(project, server):
    script = [write("big", LOG[:5000]), *reads(project, 50, lines=140), call("reread", what="result 2.1")]
    script += [write("0.txt", "new\n"), DONE]
    project.solo(script, model={"context_tokens": 1_000_000}, budget={"steps_per_task": 99, "tokens": 10**8, "usd": 99})
    assert project.run().status == "done" and not server.chores
    drops = recorded(project, ev.Dropped)
    pairs = itertools.pairwise(seen.messages for seen in server.requests)
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairs) == len(drops) == 2
    *_, before, after, last = server.requests
    assert "of table 0 " not in before.text and "line9 failed" not in json.dumps(before.messages)
    assert all(f"Row 139 of table {n} " in before.text for n in range(42, 50))
    assert 'reread(what="result 2.1")' in before.results[1] and "Row 139 of table 0 " in after.news
    assert "0.txt" in drops[0].unread and "140" in last.news  # the write says what it replaced
    (transcript,) = fold_transcripts(project.events())[1].values()
    assert "of table 1 " not in str(transcript.turns(""))
    assert "of table 1 " in str(Transcript(transcript.brief, transcript.exchanges).turns(""))  # as an export has it
