import subprocess
import sys
from typing import get_args

import pytest
from genai_prices import Usage, calc_price
from openai.types import ChatModel

from crew.models.prices import CachingCost
from crew.models.resolve import resolve
from crew.protocols.errors import CrewError
from crew.protocols.records import Cost
from crew.teamfile.providers import PROVIDERS
from crew.teamfile.schema import ModelSpec

OPENAI_MODEL, OPENAI_URL = PROVIDERS["openai"].default_model, PROVIDERS["openai"].url
KEY = {"OPENAI_API_KEY": "sk-openai"}
OTHER = {"name": "mine", "base_url": "http://localhost:8000/v1"}


def endpoint(environ=KEY, **entry):
    return resolve("default", ModelSpec(**entry), environ)


@pytest.mark.parametrize(
    ("environ", "name"),
    [
        (KEY | {"CREW_MODEL": " chosen\n"}, "chosen"),
        (KEY, OPENAI_MODEL),
        ({"OPENAI_BASE_URL": "localhost:1/v1"}, OPENAI_MODEL),
        ({"OPENAI_API_KEY": " "}, "local:"),
    ],
)
def test_the_environment_chooses_when_the_entry_does_not(environ, name):
    assert endpoint(environ).spec.name == name


def test_the_default_is_a_listed_model_on_the_responses_api():
    found = endpoint()
    assert found.spec.name in get_args(ChatModel)
    assert (found.spec.base_url, found.spec.api, found.key) == (OPENAI_URL, "responses", "sk-openai")
    assert found.pricing and found.context_tokens > 128_000 and found.max_output_tokens == 16_000


def test_an_embedded_model_is_free_and_small():
    found = endpoint(name="local:some/repo")
    assert (found.context_tokens, found.max_output_tokens, found.key) == (8192, 1024, "")
    assert found.pricing.ceiling(10**6, 10**6) == 0


def test_an_unknown_model_has_no_price_and_a_usual_window():
    found = endpoint(**OTHER)
    assert (found.pricing, found.context_tokens, found.spec.api) == (None, 128_000, "chat")
    assert endpoint(**OTHER, context_tokens=4096).max_output_tokens == 1024


def test_the_openai_key_goes_only_where_it_was_meant_to():
    assert endpoint(**OTHER).key == ""
    assert endpoint(**OTHER, api_key_env="OPENAI_API_KEY").key == "sk-openai"
    assert endpoint(KEY | {"OPENAI_BASE_URL": "localhost:1"}).key == "sk-openai"
    assert endpoint({"K": ' "Bearer abc"\r\n'}, **OTHER, api_key_env="K").key == "abc"


@pytest.mark.parametrize(
    ("pasted", "url"),
    [
        (' "https://a.example/v1/" \n', "https://a.example/v1"),
        ("a.example/v1/chat/completions", "https://a.example/v1"),
        ("localhost:11434/v1", "http://localhost:11434/v1"),
        ("[::1]:8080/v1/responses/", "http://[::1]:8080/v1"),
        ("HTTPS://a.example/x/chat/completions?api-version=1", "https://a.example/x?api-version=1"),
        ("api.openai.com", OPENAI_URL),
    ],
)
def test_an_address_as_people_paste_it(pasted, url):
    assert endpoint(name="m", base_url=pasted, api_key_env="OPENAI_API_KEY").spec.base_url == url


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"api_key_env": "MY_KEY"}, "MY_KEY, which is not set"),
        ({"api_key_env": "sk-secret-123"}, "not the key itself"),
        ({"api_key_env": "BROKEN"}, "line break"),
        ({"base_url": OPENAI_URL}, "api_key_env: OPENAI_API_KEY"),
        ({"base_url": "ftp://me:secret@host"}, "not an HTTP address"),
        ({"base_url": "http://host:port/v1"}, "not an HTTP address"),
        ({"base_url": "http://me:secret@host", "api_key_env": "OPENAI_API_KEY"}, "only one"),
        ({"name": ""}, "no `name`"),
        ({"context_tokens": 100, "max_output_tokens": 100}, "no room"),
        ({"params": {"max_tokens": 10**6}}, "max_output_tokens"),
        ({"params": {"options": {"num_predict": -1}}}, "max_output_tokens"),
        ({"params": {"n": 8}}, "`n`"),
        ({"params": {"messages": []}}, "`messages`"),
        ({"params": {"stream": False}}, "`stream`"),
        ({"params": {"a": {None: 1}}}, "JSON"),
    ],
)
def test_a_bad_entry_is_explained_without_its_secrets(entry, words):
    with pytest.raises(CrewError, match="Model 'default'") as raised:
        endpoint(KEY | {"BROKEN": "secret\nsecret"}, **OTHER | entry)
    assert words in str(raised.value) and "secret" not in str(raised.value)


def test_a_stated_price_counts_cached_tokens():
    pricing = endpoint(price={"input": 2, "output": 10, "cached_input": 1}).pricing
    assert pricing.charge(Cost(0, 10**6, 10**6, 500_000)) == 11.5
    assert pricing.ceiling(10**6, 10**6) == 12


@pytest.mark.parametrize("tier", ["", "priority"])
@pytest.mark.parametrize(("prompt", "read", "written"), [(1000, 0, 0), (9000, 5000, 3000), (400_000, 0, 400_000)])
def test_a_listed_price_agrees_with_its_source_and_stays_under_the_ceiling(tier, prompt, read, written):
    pricing = endpoint(params={"service_tier": tier}).pricing
    usage = Usage(input_tokens=prompt, output_tokens=70, cache_read_tokens=read, cache_write_tokens=written)
    listed = calc_price(usage, OPENAI_MODEL, price_context={"service_tier": tier})
    charge = pricing.charge(CachingCost(0, prompt, 70, read, written))
    assert charge == pytest.approx(float(listed.total_price)) and charge <= pricing.ceiling(prompt, 70)


def test_a_complete_entry_loads_no_heavy_library():
    code = f"""
import sys
from crew.models.resolve import ModelSpec, connect, resolve
connect(resolve("m", ModelSpec(**{OTHER}, context_tokens=9000, price=dict(input=1, output=1)), dict()))
assert not sys.modules.keys() & ("genai_prices", "openai", "crew.models.embedded", "crew.models.apis.responses")
"""
    subprocess.run([sys.executable, "-c", code], check=True)
