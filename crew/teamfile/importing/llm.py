"""CrewAI's `provider/model` names, as entries of `models`."""

import os
from typing import Any

from crew.teamfile.importing.draft import Draft, unique_name, words
from crew.teamfile.variables import secret_parts

_GEMINI = ("https://generativelanguage.googleapis.com/v1beta/openai/", "GEMINI_API_KEY")
_OLLAMA = ("http://localhost:11434/v1", "")
_SERVERS = {  # each provider's Chat Completions address, and the usual variable for its key
    "anthropic": ("https://api.anthropic.com/v1/", "ANTHROPIC_API_KEY"),
    "deepseek": ("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "gemini": _GEMINI,
    "google": _GEMINI,
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "ollama": _OLLAMA,
    "ollama_chat": _OLLAMA,
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
}


def add_model(llm: Any, draft: Draft) -> str:
    """The key of the entry for an agent's `llm`, which is a name or a mapping."""
    settings = dict(llm) if isinstance(llm, dict) else {"model": llm}
    if not (name := words(settings.pop("model", None))):
        draft.drop("an llm with no model", settings)
        return "default"
    url = words(settings.get("base_url"))
    if url.startswith(("http://", "https://")) and not secret_parts("", url):
        entry = {"name": name.partition("/")[2] or name, "base_url": words(settings.pop("base_url"))}
    else:
        entry = _entry(name, draft)
    draft.drop(f"the llm {name}", settings)
    key = next((key for key, known in draft.models.items() if known == entry), "")
    key = key or unique_name(name.rpartition("/")[2], ["default", *draft.models], "model")
    draft.models[key] = entry
    return key


def _entry(name: str, draft: Draft) -> dict[str, str]:
    provider, _, model = name.partition("/")
    if provider.lower() == "openai" or not model:
        return {"name": model or name}
    url, variable = _SERVERS.get(provider.lower(), ("", ""))
    if url and not variable:
        return {"name": model, "base_url": url}
    if variable in os.environ:
        return {"name": model, "base_url": url, "api_key_env": variable}
    advice = f"set {variable} and import again" if url else "give it a base_url that speaks Chat Completions"
    draft.notes.append(
        f"{name} is asked of the default server, as for a gateway. To reach {provider} itself, {advice}."
    )
    return {"name": name}
