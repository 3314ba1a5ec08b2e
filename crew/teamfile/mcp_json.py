"""Reads the MCP servers of another program's settings: a `.mcp.json`, or VS Code's `mcp.json`."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from crew.protocols.errors import CommandError, CrewError
from crew.protocols.text import one_line
from crew.roles.files.text import decode
from crew.teamfile.schema import McpSpec
from crew.teamfile.variables import VARIABLE, map_text, secret_parts, texts, with_defaults

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")
_TYPES = ("stdio", "http", "streamablehttp", "sse")


def read_servers(file: Path) -> dict[str, Any]:
    """Each server's settings as they are written. Raises `CrewError`, which never quotes the file."""
    try:
        text = decode(file.read_bytes()).text
        for ignored in (_COMMENT, _LAST_COMMA):
            text = ignored.sub(lambda match: match[1] or re.sub(".", " ", match[0]), text)
        settings = json.loads(text)
    except OSError as error:
        raise CrewError(f"Cannot read {file}: {error.strerror}. Paths are relative to the team file.") from None
    except json.JSONDecodeError as error:
        raise CrewError(f"{file}, line {error.lineno} is not valid JSON: {error.msg}.") from None
    except (CommandError, ValueError, RecursionError):
        raise CrewError(f"{file} cannot be read as JSON. Name a file such as .mcp.json.") from None
    sections = [settings[key] for key in ("servers", "mcpServers") if isinstance(settings, dict) and key in settings]
    if not sections or not all(isinstance(section, dict) for section in sections):
        raise CrewError(f'{file} needs its servers by name, as in {{"mcpServers": {{"NAME": {{"command": "…"}}}}}}.')
    return {name: server for section in sections for name, server in section.items()}


def project_folder(file: Path) -> Path:
    """What the file's relative paths start from."""
    return file.parent.parent if file.parent.name in (".vscode", ".cursor") else file.parent


def is_disabled(settings: Any) -> bool:
    return isinstance(settings, dict) and (settings.get("disabled") is True or settings.get("enabled") is False)


def server_spec(settings: Any, folder: Path) -> McpSpec:
    """Keys that only other programs know, such as `autoApprove`, are ignored. Raises `CrewError`."""
    if not isinstance(settings, dict):
        raise CrewError('It must be an object with a "command" or a "url".')
    if is_disabled(settings):
        raise CrewError("It is disabled. Enable it there, or take it out of the team.")
    if settings.get("envFile"):
        raise CrewError("'envFile' is not read. Write ${NAME} under 'env', and set NAME in the team's .env.")
    kind = re.sub("[-_]", "", str(settings.get("type") or "")).lower()
    if kind and kind not in _TYPES:
        raise CrewError(f"The type '{one_line(kind, 20)}' is not supported. Use stdio, http or sse.")
    known = {key: settings.get(key) for key in ("command", "args", "env", "cwd", "url", "headers")}
    if isinstance(known["env"], dict):
        known["env"] = {name: value for name, value in known["env"].items() if value is not None}
    try:
        spec = McpSpec.model_validate(map_text(known, lambda text: _without_editor_variables(text, folder)))
    except ValidationError as error:
        fault = error.errors()[0]
        raise CrewError(f"'{fault['loc'][0]}' {fault['msg'].removeprefix('Input ')}.") from None
    if kind == "sse" or (not kind and spec.url.rstrip("/").endswith("/sse")):
        spec.transport = "sse"
    if spec.command:
        spec.cwd = spec.cwd if spec.cwd.startswith(("$", "~")) else str(folder / spec.cwd)
    return spec


def _without_editor_variables(text: str, folder: Path) -> str:
    if "${input:" in text:
        raise CrewError("Crew cannot ask for an ${input:…}. Write ${NAME} in its place, and set that variable.")
    values = {"workspaceFolder": folder, "workspaceFolderBasename": folder.name, "userHome": "${HOME}"}
    for name, value in (values | {"pathSeparator": "/", "/": "/"}).items():
        text = text.replace(f"${{{name}}}", str(value))
    return text.replace("${env:", "${")


def secrets_in(file: Path) -> list[str]:
    """Those that are written in the file. The team takes no such server, but an agent may read the file."""
    with suppress(CrewError):  # a run that is resumed has its servers already
        written = texts(map_text(read_servers(file), lambda text: with_defaults(text, {})))
        parts = [part for _, label, text in written for part in secret_parts(label, text)]
        return [part for part in parts if not VARIABLE.search(part.replace("${env:", "${").replace("${input:", "${"))]
    return []
