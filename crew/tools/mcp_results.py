"""Turns the result of an MCP tool into text and images for an agent."""

import base64
import contextlib
import json
from typing import Any

from mcp import types
from mcp.client import MCPMessage, SendNext

from crew.protocols.records import Result
from crew.roles.files.images import is_image


async def as_text(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    """Middleware that leaves only text and images before the SDK, which refuses all of it for one odd part."""
    result = await send(message)
    if message.method != "tools/call" or result.get("resultType", "complete") != "complete":
        return result
    content, data = result.get("content") or [], result.get("structuredContent")
    parts: list[str] = []
    images: list[dict[str, str]] = []
    for block in content if isinstance(content, list) else [content]:
        if image := _image(block):
            images.append(image)
        parts.append(f"[Image {len(images)}]" if image else _text(block))
    if data is not None and not _repeats(data, parts):
        parts.append(json.dumps(data, ensure_ascii=False))
    rest = {key: value for key, value in result.items() if key != "structuredContent"}
    return rest | {
        "content": [{"type": "text", "text": "\n".join(parts)}, *images],
        "isError": bool(result.get("isError")),
    }


def read_result(answer: types.CallToolResult) -> Result:
    text = "\n".join(block.text for block in answer.content if isinstance(block, types.TextContent))
    empty = "It failed, and gave no reason." if answer.is_error else "Done, with no result."
    images = tuple(base64.b64decode(block.data) for block in answer.content if isinstance(block, types.ImageContent))
    return Result(text or empty, ok=not answer.is_error, images=images)


def _image(block: Any) -> dict[str, str] | None:
    """The block as the SDK takes an image, if it holds one. Its bytes decide, whatever type it claims."""
    match block:
        case {"type": "image", "data": str(data)} | {"type": "resource", "resource": {"blob": str(data)}}:
            with contextlib.suppress(ValueError):
                if is_image(base64.b64decode(data)):
                    return {"type": "image", "data": data, "mimeType": "image/*"}
    return None


def _text(block: Any) -> str:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
        case {"type": "resource_link", "uri": uri}:
            about = [str(block[key]) for key in ("title", "description", "mimeType") if block.get(key)]
            return f"{block.get('name', 'Link')}: {uri}" + (f" ({'; '.join(about)})" if about else "")
        case {"type": "resource", "resource": dict(resource)}:
            return f"{resource.get('uri', 'Resource')}:\n{_contents(resource)}"
        case {"type": "image" | "audio" as kind}:
            return f"[{kind} data, which cannot be shown]"
    return json.dumps(block, ensure_ascii=False)


def _contents(resource: dict[str, Any]) -> str:
    if isinstance(text := resource.get("text"), str):
        return text
    with contextlib.suppress(ValueError, TypeError, KeyError):
        if "\0" not in (text := base64.b64decode(resource["blob"]).decode()):
            return text
    return f"[{resource.get('mimeType') or 'binary'} data, which cannot be shown]"


def _repeats(data: Any, parts: list[str]) -> bool:
    """Whether the text already says what the structured result does. The Python SDK wraps plain values in `result`."""
    values = [_parsed(part) for part in parts]
    if (
        isinstance(data, dict)
        and list(data) == ["result"]
        and parts
        and data["result"] in (*parts, *values, parts, values)
    ):
        return True
    return data in values


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
