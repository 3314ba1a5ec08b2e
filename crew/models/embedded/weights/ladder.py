"""Choose the best model that this machine can download and run, from `LADDER`, a list ranked by quality."""

import importlib.util
from pathlib import Path

from crew.models.embedded.weights.capacity import check_memory, fits
from crew.models.embedded.weights.finding import Offline, Unavailable, Weights, find, is_path
from crew.models.embedded.weights.progress import Say
from crew.protocols.errors import CrewError
from crew.teamfile.schema import LOCAL

# Best first, each with the size in bytes of the GGUF file that is loaded.
LADDER = {
    "unsloth/Qwen3-4B-Instruct-2507-GGUF/Qwen3-4B-Instruct-2507-Q4_K_M.gguf": 2_497_000_000,
    "HuggingFaceTB/SmolLM3-3B": 1_870_000_000,
    "unsloth/Qwen3-1.7B-GGUF/Qwen3-1.7B-Q4_K_M.gguf": 1_107_000_000,
    "unsloth/Qwen3-0.6B-GGUF/Qwen3-0.6B-Q8_0.gguf": 639_000_000,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 145_000_000,
}
GOOD = list(LADDER)[:2]  # with one of these ready, the hub is not asked for a better one
USE_A_SERVER = (
    "set a provider's key, such as OPENAI_API_KEY or ANTHROPIC_API_KEY, "
    "or OPENAI_BASE_URL and CREW_MODEL for a server of your own"
)
TINY_NOTICE = (
    "This model is tiny: fixed rules choose its commands, and it gives no reviews. Only a check can vouch for its work."
)


def obtain(name: str, say: Say) -> str:
    """Download and convert the model if need be, or the next one down, and return the name of the one to use."""
    if importlib.util.find_spec("xllamacpp") is None:
        raise CrewError(
            f"The embedded model needs the xllamacpp package, which is not installed. Install it, or {USE_A_SERVER}."
        )
    wanted = _wanted(name)
    candidates = list(LADDER)
    if wanted:
        candidates = candidates[candidates.index(wanted) :] if wanted in LADDER else [wanted, *candidates]
    online = True
    passed_over = False
    for index, model in enumerate(candidates):
        lower = candidates[index + 1 :]
        if model != wanted and not find(model) and any(_is_ready(each) for each in lower if each in GOOD):
            continue
        try:
            weights = _make_ready(model, model == wanted, online, say)
        except Unavailable as error:
            online = online and not isinstance(error, Offline)
            passed_over = True
            say(f"{_title(model)} {error}.")
            continue
        if passed_over:
            say(_fallback_notice(model, wanted))
        if weights.tiny:
            say(TINY_NOTICE)
        return LOCAL + model
    raise CrewError(f"No embedded model can be used. Name one on this machine as local:PATH, or {USE_A_SERVER}.")


def _wanted(name: str) -> str:
    wanted = name.removeprefix(LOCAL).strip()
    if not wanted or not is_path(wanted):
        return wanted
    if find(wanted) is None:
        raise CrewError(
            f"There is no model at '{wanted}'. After {LOCAL} give OWNER/REPO on the hub, a .gguf file, "
            "or a folder with config.json, tokenizer.json and safetensors."
        )
    return str(Path(wanted).expanduser().absolute())


def _is_ready(model: str) -> bool:
    weights = find(model)
    return weights is not None and weights.path.is_file() and fits(weights.size)


def _make_ready(model: str, named: bool, online: bool, say: Say) -> Weights:
    weights = find(model) or _download(model, online, say)
    if weights.path.is_dir():
        from crew.models.embedded.weights import prepare

        try:
            prepare.convert(model, _title(model), weights.path, say)
        except Unavailable as error:
            # Someone who names a model wants it more than another one that is faster.
            if not (named and importlib.util.find_spec("mistralrs") and fits(weights.size, on_mistralrs=True)):
                raise
            say(f"{_title(model)} {error}. It runs unconverted, on mistralrs.")
        weights = find(model) or weights
    check_memory(weights.size, on_mistralrs=weights.path.is_dir())
    return weights


def _download(model: str, online: bool, say: Say) -> Weights:
    if model in LADDER:
        check_memory(LADDER[model])
    if not online:
        raise Offline("is not on this machine")
    from crew.models.embedded.weights import prepare  # slow to import, and most starts do not need it

    prepare.download(model, _title(model), say)
    if (weights := find(model)) is None:
        raise Unavailable("lacks some of its weights on the hub")
    return weights


def _fallback_notice(model: str, wanted: str) -> str:
    best, second = GOOD
    if model == second and not wanted and not find(best):
        return f"Using {_title(model)} from now on. To try {_title(best)} again, give --model {LOCAL}{best}"
    return f"Stepping down to {_title(model)}. For better work, {USE_A_SERVER}."


def _title(model: str) -> str:
    return Path(model).name.removesuffix(".gguf") if model in LADDER else model
