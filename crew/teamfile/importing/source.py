"""Works out the values in a Python file from its syntax tree. Nothing in the file is run or imported."""

import ast
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Scope = ast.Module | ast.ClassDef | _Function | ast.Lambda
_MUTATORS = ("append", "extend", "insert", "remove", "pop", "reverse", "sort", "update")
_MAX_SIZE = 200_000  # of a text or list that is added up, since each line of a file can double one


@dataclass(eq=False)
class Unknown:
    """A value that only running the file would give."""

    name: str
    line: int


@dataclass(eq=False)
class Instance:
    """A call of something that is defined elsewhere, such as `Agent(...)`."""

    name: str
    line: int
    arguments: dict[str, Any] = field(default_factory=dict)  # positional ones by their number
    label: str = ""  # the variable or function that holds it


class Source:
    """Follows variables, attributes of `self`, and functions with one `return`, if each is set in one place."""

    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        self.given: Mapping[str, Any] = {}  # by name, in place of what the file sets
        self.inherited: Mapping[str, Any] = {}  # attributes of `self` that the file need not set
        self._parents = {child: parent for parent in ast.walk(tree) for child in ast.iter_child_nodes(parent)}
        self._aliases = {node.asname: node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
        self._values: dict[ast.AST, Any] = {}

    def name(self, node: ast.AST) -> str:
        """The last part of a dotted name, as it was called before any `import ... as`."""
        match node:
            case ast.Name(name):
                return self._aliases.get(name, name)
            case ast.Attribute(attr=name):
                return name
            case ast.Call(func=inner) | ast.Subscript(value=inner) | ast.Starred(value=inner):
                return self.name(inner)
        return ""

    def scopes(self, node: ast.AST) -> Iterator[ast.AST]:
        """The functions, classes and module around a node, from the inside out."""
        while node in self._parents:
            if isinstance(node := self._parents[node], _Scope):
                yield node

    def marked(self, scope: ast.AST, decorator: str) -> dict[str, _Function]:
        """The functions of a class or module that have this decorator, in their order."""
        functions = (node for node in ast.iter_child_nodes(scope) if isinstance(node, _Function))
        return {each.name: each for each in functions if decorator in map(self.name, each.decorator_list)}

    def value(self, node: ast.expr | _Function) -> Any:
        """Text, a number, a list, a dict, an `Instance` or `Unknown`. Of a function, what it returns."""
        if node not in self._values:
            self._values[node] = unknown = Unknown(self.name(node), node.lineno)  # also ends a circle
            self._values[node] = self._evaluate(node, unknown)
        return self._values[node]

    def _evaluate(self, node: ast.expr | _Function, unknown: Unknown) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                returns = [each.value for each in self._own(node) if isinstance(each, ast.Return) and each.value]
                return self._labelled(returns[0], node.name) if len(returns) == 1 else Unknown(node.name, node.lineno)
            case ast.List(items) | ast.Tuple(items):
                parts = [(self.value(item), isinstance(item, ast.Starred)) for item in items]
                return [x for value, starred in parts for x in (as_list(value) if starred else [value])]
            case ast.Starred(inner):
                return self.value(inner)
            case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
                return {self.value(key): self.value(value) for key, value in zip(keys, values, strict=True) if key}
            case ast.JoinedStr(pieces):
                return self._formatted(pieces, unknown)
            case ast.BinOp(left, ast.Add(), right):
                return _sum(self.value(left), self.value(right), unknown)
            case ast.Subscript(inner, index):
                try:
                    key = (
                        slice(*map(_literal, (index.lower, index.upper, index.step)))
                        if isinstance(index, ast.Slice)
                        else _literal(index)
                    )
                    return self.value(inner)[key]
                except (LookupError, TypeError, ValueError):
                    return unknown
            case ast.Name() | ast.Attribute():
                return self._variable(node, unknown)
            case ast.Call():
                return self._call(node)
        return unknown

    def _formatted(self, pieces: list[ast.expr], unknown: Unknown) -> str | Unknown:
        """An f-string, with a `{placeholder}` for each variable whose value is not known."""
        text = ""
        for piece in pieces:
            inner = piece.value if isinstance(piece, ast.FormattedValue) else piece
            if isinstance(value := self.value(inner), str | int | float):
                text += str(value)
            elif isinstance(inner, ast.Name | ast.Attribute):
                text += f"{{{self.name(inner)}}}"
            else:
                return unknown
        return text if len(text) < _MAX_SIZE else unknown

    def _call(self, node: ast.Call) -> Any:
        name, first = self.name(node), self.value(node.args[0]) if node.args else None
        if name in ("dedent", "cleandoc") and isinstance(first, str):
            return inspect.cleandoc(first)
        if name == "list" and isinstance(first, list):
            return first
        if isinstance(node.func, ast.Attribute):
            owner = self.value(node.func.value)
            if name == "strip" and isinstance(owner, str) and not node.args:
                return owner.strip()
            if name == "get" and isinstance(owner, dict) and isinstance(first, str) and first in owner:
                return owner[first]
        if len(found := self._bindings(node.func)) == 1 and isinstance(found[0], _Function):
            result = self.value(found[0])
            # With arguments, each call makes another one.
            return (
                replace(result, label="") if isinstance(result, Instance) and (node.args or node.keywords) else result
            )
        arguments = {str(number): self.value(each) for number, each in enumerate(node.args)}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            arguments |= value if not keyword.arg and isinstance(value, dict) else {keyword.arg or "**": value}
        return Instance(name, node.lineno, arguments)

    def _variable(self, node: ast.Name | ast.Attribute, unknown: Unknown) -> Any:
        if (name := self.name(node)) in self.given:
            return self.given[name]
        found = self._bindings(node)
        if not found and name in self.inherited and ast.unparse(node) == f"self.{name}":
            return self.inherited[name]
        changes = [each for each in found if isinstance(each, ast.Call | ast.AugAssign)]
        match [each for each in found if each not in changes]:
            case [ast.Assign(value=given) | ast.AnnAssign(value=ast.expr() as given)]:
                value = self._labelled(given, name)
                if not changes:
                    return value
                if isinstance(value, list):
                    return [*value, *(Unknown("", change.lineno) for change in changes)]
        return unknown

    def _labelled(self, node: ast.expr, label: str) -> Any:
        if isinstance(value := self.value(node), Instance) and not value.label:
            value.label = label
        return value

    def _bindings(self, node: ast.expr) -> list[ast.AST]:
        """Everything that sets or changes a variable, or an attribute of `self`."""
        match node:
            case ast.Name(name):
                for depth, scope in enumerate(self.scopes(node)):
                    visible = depth == 0 or not isinstance(scope, ast.ClassDef)
                    if visible and (found := self._setting(name, self._own(scope))):
                        return found
            case ast.Attribute(ast.Name("self"), name):
                for scope in self.scopes(node):
                    if isinstance(scope, ast.ClassDef):
                        return self._setting(f"self.{name}", ast.walk(scope)) or self._setting(name, self._own(scope))
        return []

    def _setting(self, name: str, nodes: Iterator[ast.AST]) -> list[ast.AST]:
        found: list[ast.AST] = []
        for node in nodes:
            match node:
                case ast.FunctionDef(name=bound) | ast.AsyncFunctionDef(name=bound) | ast.arg(arg=bound):
                    found += [node] * (bound == name)
                case ast.Call(ast.Attribute(owner, method)) if method in _MUTATORS and ast.unparse(owner) == name:
                    found.append(node)
                case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()) if ast.unparse(node) == name:
                    statement = self._parents[node]
                    if not isinstance(statement, ast.AnnAssign) or statement.value:
                        found.append(statement)
        return found

    def _own(self, scope: ast.AST) -> Iterator[ast.AST]:
        """The nodes of a scope, without the insides of those within it."""
        for child in ast.iter_child_nodes(scope):
            yield child
            if not isinstance(child, _Scope):
                yield from self._own(child)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _literal(node: ast.expr | None) -> Any:
    return node and ast.literal_eval(node)


def _sum(left: Any, right: Any, unknown: Unknown) -> Any:
    total: str | list[Any]
    if isinstance(left, str) and isinstance(right, str):
        total = left + right
    elif isinstance(left, list) or isinstance(right, list):
        total = as_list(left) + as_list(right)
    else:
        return unknown
    return total if len(total) < _MAX_SIZE else unknown
