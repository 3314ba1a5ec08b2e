"""An approval or a question as an elicitation: a form that the client shows to its person, and not to its model."""

from typing import Any

from mcp.types import ClientCapabilities, ElicitRequestFormParams, ElicitResult

from crew.protocols.events import Asked

_APPROVAL: dict[str, Any] = {
    "type": "object",
    "properties": {
        "approve": {"type": "boolean", "title": "Approve", "default": False},
        "reason": {"type": "string", "title": "If not, why not"},
    },
    "required": ["approve"],
}
_QUESTION: dict[str, Any] = {
    "type": "object",
    "properties": {"answer": {"type": "string", "title": "Answer"}},
    "required": ["answer"],
}
_NO_ANSWER = "The user chose not to answer. Decide for yourself, and report what you assumed."


def shows_forms(client: ClientCapabilities | None) -> bool:
    """A client that names no mode of elicitation means forms."""
    modes = client.elicitation if client else None
    return modes is not None and (modes.form is not None or modes.url is None)


def form_for(asked: Asked, run: str) -> ElicitRequestFormParams:
    wants, schema = ("needs your approval", _APPROVAL) if asked.kind == "approval" else ("asks", _QUESTION)
    return ElicitRequestFormParams(
        message=f"In Crew's run {run}, {asked.agent} {wants}:\n{asked.text}", requested_schema=schema
    )


def answer_in(result: ElicitResult, asked: Asked) -> str | None:
    """None if the person closed the form without deciding."""
    if result.action == "cancel":
        return None
    filled = (result.content or {}) if result.action == "accept" else {}
    if asked.kind == "question":
        return str(filled.get("answer") or "").strip() or _NO_ANSWER
    return "yes" if filled.get("approve") is True else f"No. {filled.get('reason') or ''}".strip()
