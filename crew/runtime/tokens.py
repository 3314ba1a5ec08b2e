"""Estimating the tokens in a text. The budget does not depend on this: its reservations count bytes."""

import threading
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tiktoken

_VOCABULARY = "openai-community/gpt2"  # tiktoken's own downloads have no timeout, and many networks block them
_PIECE = 4000  # characters; tiktoken's time grows faster than the length of an unbroken word
_MOST_ENCODED = 1_000_000
_loaded: "list[tiktoken.Encoding]" = []


def count_tokens(text: str) -> int:
    """By tiktoken once its vocabulary is there, and by length until then: no agent waits for a download."""
    start_loading()
    if not _loaded or len(text) > _MOST_ENCODED:
        return len(text.encode()) // 3 + 1
    return sum(len(_loaded[0].encode_ordinary(text[start : start + _PIECE])) for start in range(0, len(text), _PIECE))


@cache
def start_loading() -> threading.Thread:
    loader = threading.Thread(target=_load, name="vocabulary", daemon=True)
    loader.start()
    return loader


def _load() -> None:
    # Not `tokenizers.Tokenizer.from_pretrained`: a process that exits while a thread is loading that one aborts.
    import huggingface_hub
    import tiktoken.load
    from tiktoken_ext.openai_public import r50k_pat_str

    def fetch(name: str) -> str:
        cached = huggingface_hub.try_to_load_from_cache(_VOCABULARY, name)
        return cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(_VOCABULARY, name)

    try:
        ranks = tiktoken.load.data_gym_to_mergeable_bpe_ranks(fetch("merges.txt"), fetch("vocab.json"))
    except Exception:  # noqa: BLE001 - a download fails in many ways, and the estimate by length serves for all
        return
    _loaded.append(tiktoken.Encoding("gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={}))
