import pytest

from crew.memory.env_file import read_variables, secrets_in
from crew.protocols.errors import CrewError
from crew.teamfile.environment import Environment
from crew.teamfile.load import load_setup

KEY = "sk-abc123def456ghi"
TEAM = (
    "models: {default: {name: m, api_key_env: MY_KEY}}\nteams: {t: {agents: {a: {role: manager}, b: {role: coder}}}}\n"
)


def environment(folder, text, encoding="utf-8", name=".env"):
    (folder / name).write_bytes(text.encode(encoding))
    (folder / "teams.yaml").write_text(TEAM)
    return Environment(load_setup(folder / "teams.yaml", None))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "line", ["MY_KEY: {}", "MY_KEY:{}", "set MY_KEY={}", '$env:MY_KEY="{}"', 'MY_KEY="{}', "MY_KEY=“{}”"]
)
def test_a_needed_line_is_named_and_its_value_is_masked(tmp_path, line, encoding):
    found = environment(tmp_path, f"A=1\r\n\r\n{line.format(KEY)}\r\n", encoding)
    with pytest.raises(CrewError, match=r"\.env, line 3 cannot be read, so MY_KEY is not set") as raised:
        dict(found.variables)
    assert KEY not in str(raised.value) and KEY in secrets_in((tmp_path / ".env").read_bytes())


def test_another_line_is_a_warning(tmp_path, caplog):
    assert environment(tmp_path, f"OTHER: hunter22\nPASSED_ON\nMY_KEY={KEY}\n").variables["MY_KEY"] == KEY
    assert len(caplog.messages) == 1 and ".env, line 1 " in caplog.text and "hunter22" not in caplog.text


def test_notepads_name_for_the_file_is_pointed_out(tmp_path, caplog):
    assert "MY_KEY" not in environment(tmp_path, f"MY_KEY={KEY}", name=".env.txt").variables
    assert "Rename it to .env" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_files_as_windows_saves_and_appends_to_them(tmp_path, encoding):
    (tmp_path / ".env").write_bytes("A=1\r\n# clé\r\n".encode(encoding) + "B=${A}2\r\n".encode("utf-16-le"))
    assert read_variables(tmp_path / ".env") == {"A": "1", "B": "12"}


@pytest.mark.parametrize("name", ["GROQ_API_KEY", "ANTHROPIC_API_KEY", "AZURE_OPENAI_ENDPOINT", "CREW_MODEL"])
def test_a_bad_line_for_a_provider_that_is_not_used_stops_nothing(tmp_path, name):
    assert environment(tmp_path, f"{name}: hunter22\nMY_KEY={KEY}\n").variables["MY_KEY"] == KEY


def test_a_bad_line_that_would_have_chosen_the_model_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(f"GEMINI_API_KEY: {KEY}\n")
    with pytest.raises(CrewError, match="GEMINI_API_KEY is not set"):
        dict(Environment(load_setup(None, None)).variables)
