"""Secrets reach no model and no journal, and masking changes nothing that a run does."""

import pytest

from crew.memory.journal.runs import find_run
from crew.protocols.errors import CrewError
from crew.protocols.events import StopAsked
from tests.support.model_server import call
from tests.support.teams import DONE, write

KEY, PASSWORD, LOOSE = "pk4Hn8Ls0Bd3Yc6Fj5", "Zq7wRt2mVx91", "Lm3nB7vC1x"
ENV = f"COLOUR=teal-4471\nDATABASE_URL=postgres://app:{PASSWORD}@db/app\nPAYMENTS_SECRET={KEY}\n"


def leaked(server):
    stored = b"".join(file.read_bytes() for file in find_run("r").path.glob("journal.db*"))
    seen = "".join(request.text for request in server.requests) + stored.decode(errors="replace")
    return [secret for secret in (KEY, PASSWORD, LOOSE) if secret[:6] in seen or secret[-6:] in seen]


def change_the_env_file(project, server, **options):
    (project.work / "api").mkdir()
    (project.work / "api/.env.local").write_text(ENV)
    (project.work / ".env.example").write_text("API_KEY=sk-12345-sample\n")
    (project.work / "notes").write_text(f"{KEY} sk-12345-sample amqp://u:{LOOSE}@h")
    shown = ENV.replace(KEY, "[secret]").replace(PASSWORD, "[secret]")
    script = [
        call("read_file", path="notes"),
        call("read_file", path="notes", column=8),
        call("shell", command="cat api/.env.local"),
        write("api/.env.local", f"# Local\n{shown}MORE=1\n"),
        call("edit_file", path="api/.env.local", old="[secret]@db/", new="[secret]@db2/"),
        write("copy.env", shown),
        call("append_file", path="api/.env.local", text="PUBLIC=[secret]\n"),
        call("shell", command="grep -c db2 api/.env.local"),
        DONE,
    ]
    project.solo(script)
    assert project.run(**options).status == "done"
    results = server.seen("coder")[-1].results
    assert results[0] == "[secret] sk-12345-sample amqp://u:[secret]@h" and shown in results[2]
    assert "Nothing was written" in results[5] and "Nothing was written" in results[6] and results[7].startswith("1")
    assert (project.work / "api/.env.local").read_text() == f"# Local\n{ENV.replace('@db/', '@db2/')}MORE=1\n"
    assert not (project.work / "copy.env").exists() and not leaked(server)


def test_an_env_file_is_seen_masked_and_keeps_its_values(project, server):
    change_the_env_file(project, server)


def stopped_at_approval(project, script, **options):
    project.solo(script, approve=["shell"], **options)
    run = project.start()
    project.question()
    project.post(StopAsked())
    assert run.result().status == "stopped"


def test_commands_and_checks_keep_their_values_after_a_resume(project, server, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", KEY)
    check = f"grep -qxF '{KEY} [secret]' out"
    command = call("shell", command=f"echo '{KEY} [secret]' > out")
    stopped_at_approval(project, [command, DONE], job={"check": check}, check=check)
    monkeypatch.delenv("SOME_TOKEN")
    with pytest.raises(CrewError, match="not set any more"):
        project.resume()
    monkeypatch.setenv("SOME_TOKEN", KEY)
    project.answer("yes")
    assert project.resume().status == "done"
    assert (project.work / "out").read_text() == f"{KEY} [secret]\n" and not leaked(server)


def test_a_secret_whose_file_was_moved_is_still_masked_after_a_resume(project, server):
    (project.work / ".env").write_text(ENV)
    stopped_at_approval(project, [call("move_file", path=".env", to="old"), call("shell", command="cat old"), DONE])
    project.answer("yes")
    assert project.resume().status == "done"
    assert "teal-4471" in server.requests[-1].text and not leaked(server)


def test_a_persons_message_is_stored_without_the_workspaces_secrets(project):
    (project.work / ".env").write_text("PAYMENTS_SECRET=pk4Hn8Ls0Bd3Yc6Fj5\n")
    project.solo(DONE)
    project.run()
    project.say("coder", "Try pk4Hn8Ls0Bd3Yc6Fj5 again.")
    assert project.events()[-1].text == "Try [secret] again."
