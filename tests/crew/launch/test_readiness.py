import copy
from pathlib import Path

import pytest

import crew
from crew.launch import readiness
from crew.protocols.errors import CrewError
from crew.sandbox import choose_sandbox, container_engines
from crew.teamfile.environment import Environment
from crew.teamfile.load import load_setup


@pytest.fixture
def team(tmp_path):
    def load(keys=""):
        (tmp_path / "teams.yaml").write_text(f"teams:\n  t:\n    agents: [manager, coder]\n    {keys}\n")
        return load_setup(tmp_path / "teams.yaml", None)

    return load


def test_the_image_reaches_the_workspace(team, tmp_path):
    setup = team("sandbox: {kind: Container, image: ' localhost:5000/My_tools:1.2@sha256:ab '}")
    assert Environment(setup).rules(tmp_path).sandbox == "container:localhost:5000/My_tools:1.2@sha256:ab"


@pytest.mark.parametrize(
    ("sandbox", "fault"),
    [
        ("{kind: container}", "needs an 'image'"),
        ("{image: python}", "Add `kind: container`"),
        ("{kind: container, image: --privileged}", "name of an image alone"),
        ("{kind: container, image: python -v /:/host}", "name of an image alone"),
    ],
)
def test_a_faulty_image_is_refused_at_its_line(team, sandbox, fault):
    with pytest.raises(CrewError, match=f"teams.yaml:4: .*{fault}"):
        team(f"sandbox: {sandbox}")


def test_a_container_that_cannot_be_had_is_an_error_even_with_no_check(team, monkeypatch):
    monkeypatch.setattr(container_engines, "system_program", lambda name: None)
    with pytest.raises(CrewError, match="needs Podman or Docker"):
        readiness.sandbox_warnings(team("sandbox: {kind: container, image: any}"), checked=False)


def test_a_key_that_cannot_be_hidden_is_found_at_the_start(team, tmp_path, monkeypatch):
    try:
        sandbox = copy.copy(choose_sandbox("landlock"))
    except CrewError as error:
        pytest.skip(str(error))
    sandbox.can_mount = False
    monkeypatch.setattr(readiness, "choose_sandbox", lambda kind: sandbox)
    setup = team()
    assert readiness.workspace_warnings(setup, Environment(setup), tmp_path, checked=False) == []
    (tmp_path / ".env").write_text("OPENAI_API_KEY=sk-0123456789")
    with pytest.raises(CrewError, match=r"\.env.*Move it out"):
        readiness.workspace_warnings(setup, Environment(setup), tmp_path, checked=False)


@pytest.mark.parametrize(("protect", "warned"), [("[]", True), ("['**']", False)])
def test_crew_inside_its_own_workspace_is_warned_of(team, protect, warned):
    setup = team(f"protect: {protect}\n    sandbox: {{kind: none}}")
    warnings = readiness.workspace_warnings(setup, Environment(setup), Path(crew.__file__).resolve().parents[1], False)
    assert ["Install Crew elsewhere" in warning for warning in warnings] == [True] * warned
