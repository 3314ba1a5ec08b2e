"""Carry a model's tokenizer and chat template over to GGUF, if llama.cpp is known to split text in the same way."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf

from crew.models.embedded.weights.architecture import Unconvertible, read_settings

_LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_BYTES = {"type": "ByteLevel", "add_prefix_space": False}
# llama.cpp does not read a tokenizer's rules: it has them built in, by name. Each is its steps and `ignore_merges`.
_SPLITTERS = {
    "smollm": ([{"type": "Digits", "individual_digits": True}, _BYTES | {"use_regex": True}], False),
    "llama-bpe": (
        [
            {"type": "Split", "pattern": {"Regex": _LLAMA_3_WORDS}, "behavior": "Isolated", "invert": False},
            _BYTES | {"use_regex": False},
        ],
        True,
    ),
}
_BPE_OPTIONS = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback")
_KNOWN_ENDS = {"<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|end_of_text|>"}  # llama.cpp stops at these unasked


@dataclass(frozen=True)
class Vocabulary:
    splitter: str
    tokens: list[str]
    types: list[gguf.TokenType]
    special: gguf.SpecialVocab  # the merges, the special tokens and the chat template

    def add_to(self, writer: gguf.GGUFWriter) -> None:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(self.splitter)
        writer.add_token_list(self.tokens)
        writer.add_token_types(self.types)
        self.special.add_to_gguf(writer, quiet=True)


def read_vocabulary(folder: Path, size: int) -> Vocabulary:
    """`size` is the number of rows in the model's embeddings, which may be more than it has tokens."""
    try:
        tokenizer = read_settings(folder / "tokenizer.json")
        splitter = _splitter(tokenizer)
        tokens, types = [f"[PAD{index}]" for index in range(size)], [gguf.TokenType.UNUSED] * size
        for text, index in tokenizer["model"]["vocab"].items():
            tokens[index], types[index] = text, gguf.TokenType.NORMAL
        for added in tokenizer["added_tokens"]:
            tokens[added["id"]] = added["content"]
            types[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=size)
        _check_ends(folder, tokens, special.special_token_ids["eos"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unconvertible("its tokenizer's files are incomplete, or do not match config.json") from error
    if not special.chat_template:
        raise Unconvertible("it has no chat template")
    special.add_special_token = {"bos": False, "eos": False}  # the chat template writes those that it wants
    return Vocabulary(splitter, tokens, types, special)


def _splitter(tokenizer: dict[str, Any]) -> str:
    model, after = tokenizer["model"], tokenizer.get("post_processor") or {"type": "ByteLevel"}
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    steps = [{key: value for key, value in step.items() if key != "trim_offsets"} for step in steps]
    plain = (
        model["type"] == "BPE"
        and model["merges"]
        and not any(map(model.get, _BPE_OPTIONS))
        and not tokenizer.get("normalizer")
        and (after["type"] == "ByteLevel" or len(after.get("single", [])) == 1)  # it adds no token to a text
        and not any(each.get(key) for each in tokenizer["added_tokens"] for key in ("lstrip", "rstrip", "single_word"))
    )
    for name, rules in _SPLITTERS.items():
        if plain and rules == (steps, model.get("ignore_merges", False)):
            return name
    raise Unconvertible("its tokenizer is of a kind that Crew does not know")


def _check_ends(folder: Path, tokens: list[str], end: int) -> None:
    file = folder / "generation_config.json"
    ends = read_settings(file if file.exists() else folder / "config.json").get("eos_token_id")
    for index in [ends] if isinstance(ends, int) else ends or []:
        if index != end and tokens[index] not in _KNOWN_ENDS:
            raise Unconvertible(f"llama.cpp would not end a reply at its token {tokens[index]!r}")
