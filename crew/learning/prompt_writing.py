"""Putting a prompt into a team file, and leaving every other character as it is."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from crew.protocols.errors import CommandError, CrewError
from crew.protocols.text import plain_name
from crew.roles.files.text import decode
from crew.teamfile.document import read_document
from crew.teamfile.reader import Reader
from crew.teamfile.schema import TeamFileSpec


def write_prompt(file: Path, team: str, agent: str, prompt: str) -> None:
    """Set the agent's prompt. An edit is kept only if the file then parses the same in all but that prompt."""
    refusal = f"{file} was not changed. Copy the prompt under '{agent}' yourself"
    try:
        file = file.resolve()
        saved, wanted = decode(file.read_bytes()), _parsed(file)
        if not wanted or team not in wanted.teams or agent not in wanted.teams[team].agents:
            raise CrewError(f"{refusal}: the file has been edited meanwhile.")
        wanted.teams[team].agents[agent].prompt = prompt
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            draft = Path(shutil.copy(file, scratch))
            for text in _edits(saved.text, team, agent, prompt):
                draft.write_bytes(saved.encode(text))
                if (found := _parsed(draft)) and found.model_dump() == wanted.model_dump():
                    draft.replace(file)
                    return
    except (OSError, CommandError, yaml.YAMLError) as error:
        raise CrewError(f"{refusal}: {error}") from error
    raise CrewError(f"{refusal}: it shares its entry with others, through an alias or a merge.")


def _parsed(file: Path) -> TeamFileSpec | None:
    with suppress(CrewError):
        spec = Reader(document := read_document(file)).read()
        return None if document.faults else spec
    return None


def _edits(text: str, team: str, agent: str, prompt: str) -> Iterator[str]:
    """Candidate texts for the edited file, the most readable first."""
    node: Node | None = next(
        filter(lambda root: isinstance(root, MappingNode), yaml.compose_all(text, yaml.SafeLoader))
    )
    for name in ("teams", team, "agents"):
        node = _entry(node, name)[1]
    # What YAML would take for a line break, or refuse, is escaped.
    quoted = '"' + "".join(json.dumps(c, ensure_ascii=not c.isprintable())[1:-1] for c in prompt) + '"'
    for item in node.value if isinstance(node, SequenceNode) else [node]:
        if isinstance(item, ScalarNode) and plain_name(item.value) == agent:  # a bare name in a list
            yield _splice(text, *_span(text, item), f'{{{json.dumps(item.value)}: {{"prompt": {quoted}}}}}')
        key, value = _entry(item, agent)
        if key and value:
            yield from _edits_of_agent(text, key, value, prompt, quoted)


def _edits_of_agent(text: str, key: Node, value: Node, prompt: str, quoted: str) -> Iterator[str]:
    label, old = _entry(value, "prompt")
    if label and old:
        end = max(_span(text, old)[1], text.index(":", label.end_mark.index) + 1)
        line_end = _line_end(text, end)
        header = re.match(r"[|>][-+\d]*(.*)", text[old.start_mark.index : end])
        comment = header[1] if header else text[end:line_end]
        yield _splice(text, label.end_mark.index, line_end, _block(prompt, label.start_mark.column, comment))
        yield _splice(text, label.end_mark.index, end, f": {quoted}{comment if header else ''}")
    elif isinstance(value, MappingNode) and value.flow_style:
        start = text.index("{", value.start_mark.index) + 1
        yield _splice(text, start, start, f'"prompt": {quoted}{", " if value.value else ""}')
    elif isinstance(value, MappingNode):
        first = value.value[0][0].start_mark
        for written in (_block(prompt, first.column), f": {quoted}"):
            yield _splice(text, first.index, first.index, f"prompt{written}\n{' ' * first.column}")
    else:
        column, end = key.start_mark.column + 2, value.end_mark.index
        line_end = _line_end(text, end)
        entry = f":{text[end:line_end]}\n{' ' * column}prompt{_block(prompt, column)}"
        yield _splice(text, key.end_mark.index, line_end, entry)
        yield _splice(text, key.end_mark.index, end, f': {{"prompt": {quoted}}}')


def _entry(node: Node | None, name: str) -> tuple[Node | None, Node | None]:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return next(((key, value) for key, value in pairs if plain_name(key.value) == name), (None, None))


def _block(prompt: str, column: int, comment: str = "") -> str:
    return "\n".join([f": |-{comment}", *(line and " " * (column + 2) + line for line in prompt.split("\n"))])


def _span(text: str, node: Node) -> tuple[int, int]:
    """Without the empty lines that a block takes in."""
    return node.start_mark.index, len(text[: node.end_mark.index].rstrip())


def _line_end(text: str, index: int) -> int:
    return (text + "\n").index("\n", index)


def _splice(text: str, start: int, end: int, new: str) -> str:
    return text[:start] + new + text[end:]
