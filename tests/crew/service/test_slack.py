import itertools
import json

import pytest

from crew.service.slack.listening import as_typed
from crew.service.slack.sending import Thread
from tests.support.model_server import PATIENCE, Gate, Say, call
from tests.support.serving import ServeProcess, solo
from tests.support.slack_server import APP_TOKEN, BOT, BOT_TOKEN, SlackServer, buttons, parsed, shown
from tests.support.teams import DONE, eventually, write

ME = f"<@{BOT}>"


@pytest.fixture(scope="module")
def slack():
    with SlackServer() as server:
        yield server


@pytest.fixture(scope="module", autouse=True)
def served(tmp_path_factory, models, slack):
    teams = {"plain": solo(), "careful": solo(approve=["write_file"])}
    flags = "--slack", "UANN", "--slack", "COPEN"
    with ServeProcess(tmp_path_factory.mktemp("served"), models.model, teams, *flags, **slack.variables) as server:
        yield server


def run_of(root):
    return Thread(root["channel"], root["ts"]).run


def said(served, root):
    return [(event["to"], event["text"]) for event in served.events(run_of(root)) if event["type"] == "message"]


def test_a_mention_starts_a_run_whose_words_ping_nobody(slack, served, goals):
    loud = "<!channel> @here <@UANN> <https://example.invalid|click> " + "long " * 1000
    goals["LOUD"] = [
        write("@here.md"),
        call("send_message", to="human", text=loud),
        call("task_complete", summary=loud),
    ]
    slack.outages += [429, 502]
    root = slack.write(f"{ME} LOUD if a &lt; b, with {BOT_TOKEN} and {APP_TOKEN}")
    assert "@here.md" in shown(slack.wait_for(root, "Done."))
    progress, message, result = slack.thread(root)
    assert "1 of 1 tasks done" in shown(progress) and "<!channel>" in shown(message) and "<!channel>" in shown(result)
    for post in slack.thread(root):
        assert not set(parsed(post)) & set("<@/") and post["unfurl_links"] is post["unfurl_media"] is False
    assert served.events(run_of(root))[0]["goal"] == "LOUD if a < b, with [secret] and [secret]"


def test_only_listed_people_and_channels_start_runs(slack, served, goals):
    goals["WHO"] = [DONE]
    ignored = [
        slack.write(f"{ME} WHO", user="UEVE"),
        slack.write(f"{ME} WHO", channel="COPEN", bot_id="B2"),
        slack.write(f"{ME} WHO", channel="COPEN", user=BOT),
        slack.write("WHO is there?"),
        slack.write(ME),
    ]
    slack.wait_for(slack.write(f"{ME} WHO", user="UEVE", channel="COPEN"), "Done.")
    assert {served.get(f"/runs/{run_of(root)}").status for root in ignored} == {404}
    eventually(lambda: any(note["user"] == "UEVE" and "not among" in shown(note) for note in slack.whispers))
    eventually(lambda: any("with a goal" in shown(note) for note in slack.whispers))


def test_replies_answer_and_steer(slack, served, goals, models):
    goals["TALK"] = [call("ask", to="human", question="Which colour?"), DONE]
    root = slack.write(f"{ME} TALK")
    slack.wait_for(root, "Which colour?")
    slack.write("Red.", user="UEVE", under=root)
    slack.write("Green.", under=root, bot_id="B2")
    slack.send(slack.write("@coder use tabs", under=root), retry=1)
    slack.write("Blue.", under=root)
    slack.wait_for(root, "Done.")
    assert models.requests[-1].results == ["Blue."]
    goals["TALK"] = [DONE]
    slack.write("Thanks!", under=root)
    slack.write(f"{ME} Now in French.", under=root)
    slack.wait_for(root, "2 of 2 tasks done")
    assert said(served, root) == [("coder", "use tabs"), ("all", "Now in French.")]


@pytest.mark.parametrize(("label", "files"), [("Approve", ["a.md"]), ("Refuse", [])])
def test_approvals_are_buttons(slack, served, goals, label, files):
    arguments = {"path": "a.md", "text": "*<b>* ``` & :smile:"}
    goals["BUTTON"] = [call("write_file", **arguments), DONE]
    root = slack.write(f"{ME} careful: BUTTON")
    asked = slack.wait_for(root, "needs an approval")
    assert shown(asked).endswith(f"write_file {json.dumps(arguments, indent=2)}")
    slack.write("yes", under=root)
    slack.click(asked, "Approve", user="UEVE")
    assert served.show(run_of(root))["waiting"]
    slack.click(asked, label)
    slack.click(asked, "Approve")
    assert not buttons(slack.wait_for(root, f"{label}d by <@UANN>"))
    assert served.result(run_of(root))["status"] == "done"
    assert [file["path"] for file in served.get(f"/runs/{run_of(root)}/files").json] == files


@pytest.mark.parametrize("text", ["x" * 3000, "safe\u202etxt", "zero\u200bwidth"], ids=["long", "bidi", "invisible"])
def test_what_cannot_be_shown_exactly_gets_no_button(slack, goals, text):
    goals["HIDDEN"] = [write("a.md", text), DONE]
    root = slack.write(f"{ME} careful: HIDDEN")
    assert not buttons(slack.wait_for(root, "cannot be approved here"))
    slack.write("stop", under=root)
    slack.wait_for(root, "It was asked to stop.")


def test_progress_is_throttled(slack, goals):
    goals["BUSY"] = [*(Say(calls=write(f"{n}.md").calls, delay=0.05) for n in range(12)), DONE]
    root = slack.write(f"{ME} BUSY")
    slack.wait_for(root, "Done.")
    progress, _ = slack.thread(root)
    times = [
        when for _, sent, when in slack.calls if root["ts"] == sent.get("thread_ts") or progress["ts"] == sent.get("ts")
    ]
    assert all(later - earlier > 2.9 for earlier, later in itertools.pairwise(times[:-2]))


def test_a_restart_repeats_nothing_and_loses_nothing(slack, served, goals):
    goals["AGAIN"] = [call("send_message", to="human", text="Halfway."), Say("Finished.", gate=(gate := Gate()))]
    root = slack.write(f"{ME} AGAIN")
    slack.wait_for(root, "Halfway.")
    reply = slack.write("Carry on.", under=root)
    served.terminate()
    eventually(lambda: not slack.connected)
    served.start()
    slack.send(root, retry=1)
    slack.send(reply, retry=1)
    gate.open()
    slack.wait_for(root, "Done.")
    assert len(slack.thread(root)) == 3
    assert said(served, root) == [("human", "Halfway."), ("all", "Carry on.")]
    assert served.get("/runs").json[0]["run"] == run_of(root)


def test_a_bad_token_is_named_at_the_start(tmp_path, slack, models):
    variables = slack.variables | {"SLACK_APP_TOKEN": "xapp-wrong"}
    served = ServeProcess(tmp_path, models.model, {"t": solo()}, "--slack", "UANN", **variables)
    assert served.spawn().wait(PATIENCE) == 2
    assert served.log.startswith("Slack refused SLACK_APP_TOKEN: invalid_auth.")


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("fix <http://main.py|main.py> &amp;&amp; &amp;lt;", "fix main.py && &lt;"),
        (
            "<https://a.example/?x=1&amp;y=2> <https://b.example|this>",
            "https://a.example/?x=1&y=2 this (https://b.example)",
        ),
        ("<#C1|general> <@U1> <!here> <mailto:a@b.example|a@b.example>", "#general @U1 @here a@b.example"),
    ],
)
def test_text_arrives_as_it_was_typed(sent, typed):
    assert as_typed(sent) == typed
