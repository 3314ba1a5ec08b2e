"""Checks and normalises the `models` of a team file."""

import os
import re
from pathlib import Path

from crew.protocols.lenient import Spec
from crew.protocols.text import plain_name, suggest
from crew.teamfile.document import Where
from crew.teamfile.reader import Reader
from crew.teamfile.schema import ModelSpec, Price
from crew.teamfile.setup import locate_model
from crew.teamfile.variables import VARIABLE, is_variable_name, secret_parts, texts


def normalise_models(given: dict[str, ModelSpec], folder: Path, reader: Reader) -> dict[str, ModelSpec]:
    models = {"default": ModelSpec()} | given
    for key, spec in models.items():
        where = ("models", key)
        spec.name = locate_model(spec.name.strip(), folder)
        spec.base_url = spec.base_url.strip()
        spec.fallback = plain_name(VARIABLE.sub(lambda match: os.environ.get(match[1], match[0]), spec.fallback))
        spec.api_key_env = re.sub(r"^\$\{?(\w+)\}?$", r"\1", spec.api_key_env.strip())  # ${KEY} means that variable
        if spec.api_key_env and not is_variable_name(spec.api_key_env):
            advice = "Put the key in a variable such as MY_KEY, and write only that name here."
            reader.fault((*where, "api_key_env"), f"'api_key_env' names an environment variable, not a key. {advice}")
            spec.api_key_env = ""
        if spec.fallback and spec.fallback not in models:
            reader.fault((*where, "fallback"), f"Unknown model '{spec.fallback}'. {suggest(spec.fallback, models)}")
        if spec.price:
            _check_price(key, spec.price, reader)
        check_url(spec.base_url, (*where, "base_url"), reader)
        refuse_secrets(spec, where, reader)
    _refuse_cycles(models, reader)
    return models


def _check_price(entry: str, price: Price, reader: Reader) -> None:
    given, where = price.model_fields_set, ("models", entry, "price")
    for key, only in {"per_image": "image", "per_minute": "transcription"}.items():
        if key in given and entry != only:
            reader.fault((*where, key), f"'{key}' is for the entry named '{only}'. Others take 'input' and 'output'.")
    wanted = ["per_minute"] if entry == "transcription" else [] if "per_image" in given else ["input", "output"]
    if missing := [key for key in wanted if key not in given]:
        reader.fault(where, f"'price' needs {' and '.join(map(repr, missing))}.")


def _refuse_cycles(models: dict[str, ModelSpec], reader: Reader) -> None:
    seen: set[str] = set()
    for entry in models:
        chain = []
        while entry in models and entry not in seen:
            seen.add(entry)
            chain.append(entry)
            entry = models[entry].fallback
        if entry in chain:
            cycle = " → ".join([*chain[chain.index(entry) :], entry])
            reader.fault(("models", chain[-1], "fallback"), f"The fallbacks go round in a cycle: {cycle}. Remove one.")


def check_url(url: str, where: Where, reader: Reader) -> None:
    if url and not re.match(r"https?://[^/\s]|\$\{\w+\}", url, re.IGNORECASE):
        reader.fault(where, f"'{where[-1]}' must be an address that starts with http:// or https://.")


def refuse_secrets(spec: Spec, where: Where, reader: Reader) -> None:
    """A run keeps a copy of its team, so no secret may be written in one."""
    advice = "Put it in an environment variable, and write ${THAT_NAME} in its place."
    for at, label, text in texts(spec.model_dump(), where):
        if any(not VARIABLE.search(part) for part in secret_parts(label, text)):
            key = next(part for part in reversed(at) if isinstance(part, str))
            reader.fault(at, f"'{key}' seems to hold a secret, which would be stored with every run. {advice}")
