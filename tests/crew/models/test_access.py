"""Which provider an entry means, and where each key goes."""

import json
from typing import get_args

import pytest
from anthropic.types import Model

from crew.launch.readiness import endpoints_of
from crew.models.resolve import resolve
from crew.protocols.errors import CrewError
from crew.teamfile.environment import Environment
from crew.teamfile.load import load_setup
from crew.teamfile.providers import PROVIDERS, provider_at
from crew.teamfile.schema import ModelSpec
from crew.tools.media_models import ImageModel, TranscriptionModel

KEYS = {entry.key_variable: f"key-of-{name}" for name, entry in PROVIDERS.items() if entry.key_variable}
OTHERS = {name: key for name, key in KEYS.items() if name != "OPENAI_API_KEY"}
PROXY = "http://localhost:9/v1"


def endpoint(environ=KEYS, **entry):
    return resolve("default", ModelSpec(**entry), environ)


def setup_with(folder, **default):
    file = folder / "teams.yaml"
    file.write_text(json.dumps({"models": {"default": default}, "teams": {"t": {"agents": ["manager", "coder"]}}}))
    return load_setup(file, None)


@pytest.mark.parametrize("provider", [name for name, entry in PROVIDERS.items() if entry.default_model])
def test_a_default_model_has_a_price_and_its_first_call_fits_the_default_budget(provider):
    found = endpoint(provider=provider)
    assert 0 < found.pricing.ceiling(20_000, found.max_output_tokens) < 0.5
    assert (found.spec.base_url, found.key) == (PROVIDERS[provider].url, f"key-of-{provider}")


def test_the_default_claude_is_one_that_the_sdk_lists():
    assert PROVIDERS["anthropic"].default_model in get_args(get_args(Model)[0])


@pytest.mark.parametrize("provider", PROVIDERS)
def test_at_another_address_a_provider_sends_its_own_key_or_none(provider):
    found = endpoint(provider=provider, name="m", base_url=PROXY)
    keyless = provider in ("openai", "ollama", "lmstudio")
    assert found.key == ("" if keyless else f"key-of-{provider}") == KEYS.get(found.spec.api_key_env, "")


def test_keys_are_tried_in_order_and_a_resume_keeps_the_choice():
    environ, taken = dict(KEYS), []
    while (found := endpoint(environ)).spec.provider:
        taken.append((found.spec.provider, found.chosen_by_key))
        assert resolve("default", found.pin(ModelSpec()), KEYS).spec == found.spec
        del environ[found.spec.api_key_env]
    assert taken == [("openai", False), ("anthropic", True), ("gemini", True), ("openrouter", True)]
    assert found.spec.name == "local:"


def test_crew_says_which_key_it_took_and_hides_them_all(tmp_path):
    (tmp_path / ".env").write_text("GEMINI_API_KEY=abcd-1234-efgh\n")
    setup, said = setup_with(tmp_path), []
    endpoints_of(setup, environment := Environment(setup), said.append)
    assert len(said) == 1 and "GEMINI_API_KEY" in said[0] and "abcd" not in said[0]
    assert set(KEYS) <= set(setup.secret_names({})) and tmp_path / ".env" in environment.rules(tmp_path).hidden


@pytest.mark.parametrize(
    ("environ", "entry", "meant"),
    [
        (KEYS, {"name": "groq:openai/gpt-oss-20b"}, ("groq", "openai/gpt-oss-20b", "key-of-groq")),
        (KEYS, {"name": "ollama:mistral:7b"}, ("ollama", "mistral:7b", "")),
        (KEYS, {"name": "mistral:7b", "provider": "ollama"}, ("ollama", "mistral:7b", "")),
        (KEYS, {"name": "mistral:7b", "base_url": PROXY}, (None, "mistral:7b", "")),
        (KEYS | {"OPENAI_BASE_URL": PROXY}, {"name": "mistral:7b"}, (None, "mistral:7b", "key-of-openai")),
        (KEYS | {"CREW_MODEL": "gemini:g"}, {}, ("gemini", "g", "key-of-gemini")),
        (OTHERS, {"name": "gemini-2.5-pro"}, ("gemini", "gemini-2.5-pro", "key-of-gemini")),
        (OTHERS, {"name": "anthropic/claude-x"}, ("openrouter", "anthropic/claude-x", "key-of-openrouter")),
        (KEYS, {"name": "m", "base_url": PROVIDERS["groq"].url}, ("groq", "m", "")),
    ],
)
def test_what_a_name_means(environ, entry, meant):
    found = endpoint(environ, **entry)
    assert (found.spec.provider, found.spec.name, found.key) == meant
    assert resolve("default", found.pin(ModelSpec(**entry)), environ).spec == found.spec


@pytest.mark.parametrize(
    ("provider", "given", "url"),
    [
        ("anthropic", "https://proxy.example/claude/", "https://proxy.example/claude/v1"),
        ("anthropic", "localhost:4000/v1", "http://localhost:4000/v1"),
        ("azure", "https://mine.openai.azure.com/", "https://mine.openai.azure.com/openai/v1"),
        ("azure", "https://mine.openai.azure.com/openai", "https://mine.openai.azure.com/openai/v1"),
    ],
)
def test_an_address_from_a_providers_own_variable(provider, given, url):
    environ = KEYS | {"OPENAI_BASE_URL": PROXY, PROVIDERS[provider].url_variable: given}
    assert endpoint(environ, provider=provider, name="m").spec.base_url == url


def test_a_host_that_only_resembles_a_providers_is_not_it():
    assert provider_at("https://eu.api.openai.com/v1") == "openai"
    assert provider_at("https://notapi.openai.com/v1") is provider_at(PROVIDERS["ollama"].url) is None


@pytest.mark.parametrize(
    ("environ", "entry", "words"),
    [
        (KEYS, {"name": "azure:mine"}, "AZURE_OPENAI_ENDPOINT"),
        (KEYS, {"provider": "ollama"}, "ollama:NAME"),
        ({"OPENAI_API_KEY": "k"}, {"name": "anthropic:claude-haiku-4-5"}, "Set ANTHROPIC_API_KEY"),
        (OTHERS, {"name": "gpt-5.5"}, "OpenAI needs a key"),
        (KEYS | {"CREW_MODEL": "groq:m", "MINE": "mine"}, {"api_key_env": "MINE"}, "MINE may not be meant for it"),
        (KEYS, {"provider": "anthropic", "params": {"system": "x"}}, "cannot hold `system`"),
    ],
)
def test_what_is_missing_is_named(environ, entry, words):
    with pytest.raises(CrewError, match=words):
        endpoint(environ, **entry)


@pytest.mark.parametrize(
    ("default", "flag", "meant"),
    [
        (
            {"name": "gpt-5.5", "api_key_env": "MINE", "api": "chat"},
            "anthropic:c",
            ("messages", "c", "key-of-anthropic"),
        ),
        ({"provider": "gemini", "api_key_env": "MINE"}, "openai:g", ("responses", "g", "key-of-openai")),
        ({"api": "messages", "api_key_env": "MINE"}, "openai:g", ("responses", "g", "key-of-openai")),
        ({"name": "anthropic:c", "api_key_env": "MINE"}, "d", ("messages", "d", "mine")),
        ({"name": "m", "base_url": PROXY, "api_key_env": "MINE"}, "mistral:7b", ("chat", "mistral:7b", "mine")),
    ],
)
def test_the_model_flag_takes_no_key_to_another_provider(tmp_path, default, flag, meant):
    spec = setup_with(tmp_path, **default).override(model=flag).model("default", {})
    found = resolve("default", spec, KEYS | {"MINE": "mine"})
    assert (found.spec.api, found.spec.name, found.key) == meant


def test_the_model_flag_is_sent_whole_to_an_address_in_the_env_file(tmp_path):
    (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={PROXY}\n")
    setup = setup_with(tmp_path).override(model="mistral:7b")
    assert endpoints_of(setup, Environment(setup), print)["default"].spec.name == "mistral:7b"


@pytest.mark.parametrize("written", [False, "off", "no"])
def test_false_is_off(tmp_path, written):
    assert setup_with(tmp_path, reasoning=written).models["default"].reasoning == "off"
    assert ModelSpec(reasoning=False).reasoning == "off"


@pytest.mark.parametrize(
    ("entry", "limit"),
    [
        ({"name": "anthropic:claude-haiku-4-5"}, 16_000),
        ({"name": "o3"}, 16_000),
        ({"name": "gpt-4o"}, 4096),
        ({"name": "unknown", "reasoning": "low"}, 16_000),
        ({"name": "ollama:qwen3:8b", "context_tokens": 8192}, 2048),
        ({"name": "o3", "max_output_tokens": 500}, 500),
        ({"name": "o3", "price": {"input": 20, "output": 150}}, 10_000),
    ],
)
def test_a_reasoning_model_has_as_much_room_as_its_window_and_the_default_budget_allow(entry, limit):
    assert endpoint(**entry).max_output_tokens == pytest.approx(limit, abs=1)


def test_a_local_server_is_free_unless_it_has_a_price():
    assert endpoint(name="ollama:deepseek-r1").pricing.ceiling(10**6, 0) == 0
    assert endpoint(name="ollama:deepseek-r1", price={"input": 1, "output": 1}).pricing.ceiling(10**6, 0) == 1


def test_params_that_were_written_for_chat_completions_stay_on_it():
    entry = {"name": "claude-sonnet-4-6", "base_url": PROVIDERS["anthropic"].url}
    assert endpoint(**entry).spec.api == "messages"
    assert endpoint(**entry, params={"seed": 7, "system": "x"}).spec.api == "chat"


def test_media_on_a_local_server_is_free(tmp_path):
    setup = setup_with(tmp_path)
    setup.models |= {entry: ModelSpec(name="lmstudio:m") for entry in ("image", "transcription")}
    assert ImageModel(setup, {}).worst("A cat.").usd == TranscriptionModel(setup, {}).worst(b"sound").usd == 0
