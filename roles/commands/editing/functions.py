"""Puts new versions of Python functions in place of the old ones, which are found by name."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from crew.protocols.errors import CommandError, NoChange
from crew.protocols.text import suggest
from crew.roles.commands.editing.indenting import indent_of

Function = ast.FunctionDef | ast.AsyncFunctionDef


class _Source:
    """A Python text with its syntax tree."""

    def __init__(self, text: str, what: str) -> None:
        indented = text.lstrip("\n").startswith((" ", "\t"))  # as a method is, when it comes without its class
        self.lines = (text := "if True:\n" * indented + text).split("\n")
        try:
            self.tree = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise CommandError(f"{what} is not valid Python, so nothing was changed: {error}") from None
        if indented and isinstance(block := self.tree.body[0], ast.If):
            self.tree.body[:1] = block.body

    def of(self, node: ast.stmt) -> list[str]:
        return self.lines[_first_line(node) : node.end_lineno]


class _Splice(NamedTuple):
    start: int
    end: int
    lines: list[str]


def replace_functions(text: str, code: str) -> tuple[str, list[str]]:
    """The text with each function that `code` defines replaced, and their names.

    A function keeps its docstring and decorators unless `code` gives it some. The other functions, assignments and
    imports of `code` are added if the file lacks them. Anything else is refused.
    """
    file, new = _Source(text, "The file"), _Source(code, "`code`")
    known = dict(_functions(file.tree))
    pairs = [(known[found], node) for name, node in _functions(new.tree) if (found := _find(name, known))]
    if not pairs:
        first = next((name for name, _ in _functions(new.tree)), "")
        raise CommandError(f"`code` defines no function that the file has. {suggest(first, known)}")
    splices = {old.lineno: _replacement(file, old, new, node) for old, node in pairs}
    lines = list(file.lines)
    for start, end, replacement in sorted([*_additions(file, new, pairs), *splices.values()], reverse=True):
        lines[start:end] = replacement
    if ast.dump(_Source(edited := "\n".join(lines), "The result").tree) == ast.dump(file.tree):
        raise NoChange("That is the code that the file has already, so nothing was changed.")
    return edited, [old.name for old, _ in pairs]


def _functions(scope: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[tuple[str, Function]]:
    """With their dotted names. Of two with one name, as with overloads, the later counts."""
    for node in scope.body:
        if isinstance(node, Function):
            yield prefix + node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from _functions(node, f"{prefix}{node.name}.")


def _find(name: str, known: dict[str, Function]) -> str | None:
    methods = [each for each in known if each.endswith(f".{name}")]
    if name not in known and len(methods) > 1:
        raise CommandError(f"The file has {' and '.join(methods)}. Put `class NAME:` above the one that you mean.")
    return name if name in known else next(iter(methods), None)


def _replacement(file: _Source, old: Function, new: _Source, node: Function) -> _Splice:
    # Written anew, a function on one line has its body on lines of its own.
    if node.body[0].lineno == node.lineno:
        new = _Source(ast.unparse(node), "`code`")
        [(_, node)] = _functions(new.tree)
    lines = _moved(new, node, indent_of(file.lines[old.lineno - 1]))
    if ast.get_docstring(old) and not ast.get_docstring(node) and old.body[0].lineno > old.lineno:
        body = _first_line(node.body[0]) - _first_line(node)
        first, *rest = file.of(old.body[0])
        docstring = [indent_of(lines[body]) + first.lstrip(), *rest]
        while lines[body - 1].lstrip()[:1] in ("", "#"):
            body -= 1
        lines[body:body] = docstring
    return _Splice(_first_line(old) if node.decorator_list else old.lineno - 1, old.end_lineno or 0, lines)


def _moved(source: _Source, node: ast.stmt, indent: str) -> list[str]:
    """A statement's lines at another depth. Those inside a string stay as they are."""
    strings = (each for each in ast.walk(node) if isinstance(each, ast.Constant | ast.JoinedStr))
    quoted = {line for each in strings for line in range(each.lineno, each.end_lineno or 0)}
    before = indent_of(source.lines[node.lineno - 1])
    return [
        line if number in quoted or not line.strip() else indent + line.removeprefix(before)
        for number, line in enumerate(source.of(node), _first_line(node))
    ]


def _additions(file: _Source, new: _Source, pairs: list[tuple[Function, Function]]) -> Iterator[_Splice]:
    """What `code` holds besides goes above the first statement that changes, and imports go with the others."""
    present, replaced = {ast.dump(node) for node in file.tree.body}, {node for _, node in pairs}
    assigned = {ast.unparse(node.targets[0]) for node in file.tree.body if isinstance(node, ast.Assign)}
    imports: list[str] = []
    others: list[str] = []
    for node in new.tree.body:
        members = node.body if isinstance(node, ast.ClassDef) else [node]
        if ast.dump(node) in present or replaced.issuperset(members):
            continue
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports += _moved(new, node, "")
        elif isinstance(node, Function) or (
            isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) not in assigned
        ):
            others += [*_moved(new, node, ""), "", ""]
        else:
            raise CommandError(f"Give only functions, and what they need. Leave out `{new.of(node)[0][:80]}`.")
    first = min(old.lineno for old, _ in pairs)
    above = max(_first_line(node) for node in file.tree.body if _first_line(node) < first)
    old_imports = (node for node in file.tree.body if isinstance(node, ast.Import | ast.ImportFrom))
    if end := max((node.end_lineno or 0 for node in old_imports if node.lineno <= above), default=0):
        yield _Splice(end, end, imports)
    elif imports:
        others = [*imports, "", "", *others]
    yield _Splice(above, above, others)


def _first_line(node: ast.stmt) -> int:
    """Its index among the lines, decorators included."""
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
