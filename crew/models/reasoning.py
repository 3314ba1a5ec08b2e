"""Which models reason, and the effort that Chat Completions and Responses are asked for."""

import re
from collections.abc import Collection

from crew.protocols.conversation import Completion
from crew.teamfile.schema import ModelSpec

EFFORTS = ("none", "minimal", "low", "medium", "high")  # least first

# No price list or SDK says which models reason. One that is missed here shows it in its first reply.
_REASONING_NAME = re.compile(
    r"gpt-(?:[5-9]|oss)(?!.*-chat)|(?<![a-z\d])o[134](?![a-z\d])|claude-(?![23]|instant|v\d)|claude-3.7"
    r"|gemini-(?:2\.5|[3-9]|\w+-latest)|deepseek-(?:r1|v[4-9]|flash)|qwen3(?!.*(?:coder|instruct))|qwq|magistral"
    r"|grok-[4-9]|glm-(?:4\.[5-9]|[5-9])|minimax-m|kimi-k(?:2\.[5-9]|[3-9])|thinking|(?<!non-)reason"
)


def reasons(spec: ModelSpec) -> bool:
    """Whether the model is expected to spend output tokens on thinking."""
    return spec.reasoning not in (None, "off") or bool(_REASONING_NAME.search(spec.name.lower()))


def has_reasoned(reply: Completion) -> bool:
    """Whether a reply held thinking, in words or only in its count of tokens."""
    return bool(reply.reasoning or reply.extra.get("reasoned"))


def effort(spec: ModelSpec, refused: Collection[str]) -> str | None:
    """The entry's level, or the next above it that the model has not refused. None leaves it to the model."""
    if spec.reasoning is None:
        return None
    start = 0 if spec.reasoning == "off" else EFFORTS.index(spec.reasoning)
    return next((word for word in EFFORTS[start:] if word not in refused), None)
