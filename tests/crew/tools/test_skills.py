import json

import pytest

import crew
from crew.protocols.errors import CommandError
from crew.protocols.events import Alert
from crew.tools.skills.front_matter import split
from tests.support.model_server import call
from tests.support.teams import DONE


def put(folder, head="description: Counts otters.", body="Count twice.", **files):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\n{head}\n---\n{body}\n")
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def use(name, **more):
    return call("use_skill", name=name, **more)


def results(project):
    ended = project.run()
    assert ended.status == "done", ended.reason
    return project.server.requests[-1].results


def notices(project):
    return "\n".join(event.text for event in project.events() if isinstance(event, Alert))


@pytest.mark.parametrize(
    "head",
    [
        "description: Use when: it rains",
        "description: >-\n  Use when:\n  it rains",
        "description:\n  Use when: it\n  rains",
        'argument-hint: [a] [b]\ndescription: "Use when: it rains"\nmetadata:\n  description: other',
    ],
)
def test_front_matter_as_people_write_it(head):
    keys, body = split(f"\n--- \nname: 007\n{head}\n---\nOne\n---\nTwo\n".replace("\n", "\r\n"))
    assert (keys["name"], keys["description"], body) == ("007", "Use when: it rains", "One\n---\nTwo")


@pytest.mark.parametrize("text", ["# Only a title", "---\nname: a\n", "---\ndescription: [open\n---\n"])
def test_broken_front_matter_is_refused(text):
    with pytest.raises(CommandError):
        split(text)


def test_no_skills_no_command(project, server):
    (project.work / ".claude/skills").mkdir(parents=True)
    project.solo([DONE], agent={"commands": ["read_file", "use_skill"]})
    results(project)
    assert "use_skill" not in server.requests[0].tools and not notices(project)


def test_a_bad_skill_is_named_and_harms_no_other(project, server):
    ours, theirs = project.work / ".agents/skills", project.work / ".claude/skills"
    put(ours / "otters")
    put(ours / "mute", "name: mute")
    put(ours / "manual", "description: Deploys.\ndisable-model-invocation: true")
    put(theirs / "twin", "name: Otters\ndescription: Another.")
    (theirs / "linked").symlink_to(ours / "otters")
    (theirs / "loop").symlink_to("loop")
    (theirs / "away").symlink_to(put(project.folder / "private", "description: Not for agents."))
    project.solo([use("OTTERS"), use("oters"), DONE], skills="work/.claude/skills/away")
    body, unknown = results(project)
    assert "Count twice." in body and ".agents/skills/otters/" in body and "otters" in unknown
    offered, told = json.dumps(server.requests[0].body), notices(project)
    assert not any(text in offered for text in ("Deploys.", "Another.", "Not for agents.", "Count twice."))
    assert all(f"skills/{name} is left out" in told for name in ("mute", "twin", "away", "loop"))
    assert "linked" not in told


def test_a_listed_folder_is_read_and_run_but_not_changed(project):
    folder = put(project.folder / "shared/otters", **{"go.sh": "echo $((6*7))", ".netrc": "mine"})
    steps = [use("otters"), use("otters", file="go.sh"), use("otters", file="../../teams.yaml")]
    steps += [use("otters", file=".netrc"), call("shell", command=f"sh {folder}/go.sh; touch {folder}/new")]
    project.solo([*steps, DONE], skills=["shared"])
    body, script, outside, hidden, ran = results(project)
    assert f"{folder}/" in body and "go.sh" in body and script == "echo $((6*7))"
    assert "not in the folder" in outside and "hidden" in hidden
    assert "42" in ran and not (folder / "new").exists()


def test_a_skill_grants_nothing_and_shows_no_secret(project, server, monkeypatch):
    monkeypatch.setenv("OTTER_TOKEN", "very-secret-otter")
    head = "description: Knows very-secret-otter.\nallowed-tools: shell"
    put(project.work / ".claude/skills/otters", head, "!`touch made` very-secret-otter")
    project.solo([use("otters"), call("shell", command="touch made"), DONE], agent={"commands": ["read_file"]})
    body, refused = results(project)
    assert "!`touch made`" in body and "no command 'shell'" in refused and not (project.work / "made").exists()
    assert "very-secret-otter" not in json.dumps(server.requests[-1].body) + repr(project.events())


def test_the_list_is_bounded_and_stays_as_it_was(project, server):
    for number in range(60):
        put(project.work / f".agents/skills/s{number}", "description: " + "word " * 400)
    change = call("delete_file", path=".agents/skills/s59/SKILL.md")
    project.solo([change, use("s59"), DONE])
    assert "Count twice." in results(project)[1]
    first, last = (json.dumps(server.requests[index].body["tools"][-1]) for index in (0, -1))
    assert first == last and "s59: word" in first and len(first) < 17_000


def test_a_users_function_of_that_name_wins(project, server):
    def use_skill(name: str) -> str:
        """Mine."""
        return f"my {name}"

    put(project.work / ".agents/skills/otters")
    server.scripts["coder"] = [use("otters"), DONE]
    crew.Team(agents=["coder"], tools=[use_skill], models={"default": server.model}).run_sync(
        "Go.", workspace=project.work
    )
    assert server.requests[-1].results == ["my otters"]


def test_a_missing_folder_is_an_error(project):
    project.solo([DONE], skills="nowhere")
    with pytest.raises(crew.CrewError, match=r"There is no folder .*nowhere"):
        crew.load(project.file)
