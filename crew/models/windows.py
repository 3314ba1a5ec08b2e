"""Asks a server how long a conversation it really takes."""

import aiohttp

from crew.models.endpoint import Endpoint
from crew.models.transport import Transport

# The field's name at Ollama and OpenRouter, vLLM, Groq, and Mistral.
_FIELDS = ("context_length", "max_model_len", "context_window", "max_context_length")
RAISE_WINDOW = "Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx)"


async def stated_window(endpoint: Endpoint) -> int | None:
    """In tokens, or None if the server does not say. Ollama says it only while the model is loaded."""
    spec, path, listing, key = endpoint.spec, "models", "data", "id"
    if spec.provider == "ollama":
        path, listing, key = "../api/ps", "models", "name"
    transport = Transport(endpoint, path, {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {})
    try:
        names = (spec.name.lower(), f"{spec.name.lower()}:latest")
        models = [model for model in (await transport.get())[listing] if model[key].lower() in names]
        sizes = (model.get(field) for model in models for field in _FIELDS)
        return next((size for size in sizes if isinstance(size, int) and size > 0), None)
    except (aiohttp.ClientError, OSError, ValueError, TypeError, LookupError, AttributeError):  # it has no such page
        return None
    finally:
        await transport.aclose()
