"""Read a model's config.json, and accept it only if llama.cpp would compute the same thing from converted weights."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

_CLASSES = {"llama": "LlamaForCausalLM", "smollm3": "SmolLM3ForCausalLM"}
# Each of these changes the computation in a way that the conversion does not carry over.
_MUST_BE_OFF = (
    "quantization_config",
    "quantization",
    "auto_map",
    "attention_bias",
    "mlp_bias",
    "rope_scaling",
    "rope_interleaved",
    "sliding_window",
    "use_sliding_window",
)
_BLOCK = 32  # weights are quantised in blocks of this many, along a row


class Unconvertible(Exception):
    """Crew cannot be sure to convert these weights correctly. The message says why."""


class Architecture(BaseModel, frozen=True):
    """The settings of config.json that a conversion needs, under their names there."""

    model_type: Literal["llama", "smollm3"]
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt
    max_position_embeddings: PositiveInt
    rms_norm_eps: PositiveFloat
    rope_theta: PositiveFloat
    tie_word_embeddings: bool

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every tensor that the model must have, by its name in safetensors."""
        width, inner, keys = self.hidden_size, self.intermediate_size, self.num_key_value_heads * self.head_size
        layer = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, width),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (inner, width),
            "mlp.up_proj": (inner, width),
            "mlp.down_proj": (width, inner),
        }
        shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens.weight": (self.vocab_size, width)}
        for index in range(self.num_hidden_layers):
            shapes |= {f"model.layers.{index}.{part}.weight": shape for part, shape in layer.items()}
        shapes["model.norm.weight"] = (width,)
        if not self.tie_word_embeddings:
            shapes["lm_head.weight"] = (self.vocab_size, width)
        return shapes


def read_architecture(folder: Path) -> Architecture:
    config = read_settings(folder / "config.json")
    kind = str(config.get("model_type"))
    if kind not in _CLASSES or config.get("architectures") not in (None, [_CLASSES[kind]]):
        raise Unconvertible(f"its architecture is {config.get('architectures') or kind}")
    rope = config.get("rope_parameters") or {}  # where transformers 5 puts rope_theta and any scaling
    if not isinstance(rope, dict) or rope.keys() - {"rope_theta", "rope_type"}:
        raise Unconvertible("config.json sets rope_parameters")
    defaults = {"num_key_value_heads": config.get("num_attention_heads"), "tie_word_embeddings": kind == "smollm3"}
    try:
        model = Architecture.model_validate(defaults | config | rope)
    except ValidationError as error:
        raise Unconvertible(f"config.json has no valid {error.errors()[0]['loc'][0]}") from error
    _check(model, config | rope)
    return model


def read_settings(file: Path) -> dict[str, Any]:
    try:
        settings = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise Unconvertible(f"{file.name} cannot be read") from error
    if not isinstance(settings, dict):
        raise Unconvertible(f"{file.name} is not a JSON object")
    return settings


def _check(model: Architecture, config: dict[str, Any]) -> None:
    layers = range(1, model.num_hidden_layers + 1)
    assumed: dict[str, object] = {
        "hidden_act": "silu",
        "head_dim": model.head_size,
        "rope_type": "default",
        "partial_rotary_factor": 1,
        "layer_types": ["full_attention" for _ in layers],
    }
    if model.model_type == "smollm3":  # llama.cpp leaves positions out of every fourth layer, whatever the file says
        assumed |= {"no_rope_layer_interval": 4, "no_rope_layers": [int(layer % 4 > 0) for layer in layers]}
    unusual = [key for key in _MUST_BE_OFF if config.get(key)]
    unusual += [key for key, value in assumed.items() if config.get(key) not in (None, value)]
    if unusual:
        raise Unconvertible(f"config.json sets {unusual[0]}")
    if model.hidden_size % _BLOCK or model.intermediate_size % _BLOCK:
        raise Unconvertible(f"its widths are not multiples of {_BLOCK}")
    if model.hidden_size % (2 * model.num_attention_heads):
        raise Unconvertible("its width does not divide among its heads")
