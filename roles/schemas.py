"""Reshapes the JSON Schema of a command's arguments into a form that providers accept."""

import json
import re
from functools import reduce
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

MAX_DEPTH = 16
_MAX_REFERENCES = 500  # a few definitions that each use the next twice would expand to millions
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_NULL = {"type": "null"}
# The keywords that are passed on as they are, each with the types that its value may have.
_VALUES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("description", "format", "pattern", "contentMediaType", "contentEncoding"), (str,)),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), (int, float)),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), (int,)),
    **dict.fromkeys(("const", "default"), (str, int, float, bool, list, dict)),
    **dict.fromkeys(("enum", "examples", "required"), (list,)),
    **dict.fromkeys(("uniqueItems", "deprecated"), (bool,)),
    "dependentRequired": (dict,),
}
# The keywords that hold a schema, a list of schemas, or schemas by name.
_SINGLE = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "dependentSchemas")


def plain_schema(schema: Schema, keep_null: bool = False, depth: int = MAX_DEPTH) -> Schema:
    """An object's schema with no references, titles, lists of types or faulty keywords, and no choice at its top.

    Without `keep_null`, null is not offered as a value. Below `depth` levels, only types are given.
    """
    top = _flattened(_Reshaper(schema, keep_null).plain(schema, depth, ("#",)))
    properties = top.get("properties", {})
    properties |= {name: {} for name in top.get("required", ()) if name not in properties}
    return {"type": "object", "properties": properties} | {key: top[key] for key in top if key != "type"}


def allows_null(schema: Schema) -> bool:
    """Whether null fits a part of a plain schema."""
    options = schema.get("anyOf") or schema.get("oneOf") or [None]
    return (
        schema.get("type", "null") == "null"
        and None in schema.get("enum", [None])
        and any(option is None or allows_null(option) for option in options)
        and all(map(allows_null, schema.get("allOf", ())))
    )


class _Reshaper:
    def __init__(self, root: Schema, keep_null: bool) -> None:
        self._root, self._keep_null, self._references = root, keep_null, 0

    def plain(self, schema: Any, depth: int, within: tuple[str, ...]) -> Schema:
        """`within` are the references that led here."""
        if not isinstance(schema, dict):  # `true` allows anything
            return {}
        if isinstance(reference := schema.get("$ref"), str):
            target = self._target(reference)
            self._references += 1
            if reference in within or self._references > _MAX_REFERENCES or len(within) > MAX_DEPTH:
                target = {"type": target.get("type")}  # a recursive type ends here
            beside = self.plain(schema | {"$ref": None}, depth, within)
            return _both(self.plain(target, depth, (*within, reference)), beside)
        plain = _values(schema) | self._parts(schema, depth - 1, within) if depth else {}
        return self._typed(plain, schema)

    def _target(self, reference: str) -> Schema:
        """What a JSON pointer names. Anything is allowed in place of what is missing or in another document."""
        node: Any = self._root if reference.startswith("#/") or reference == "#" else None
        for step in unquote(reference).split("/")[1:]:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {}

    def _parts(self, schema: Schema, depth: int, within: tuple[str, ...]) -> Schema:
        parts: Schema = {}
        for key, value in schema.items():
            if key in _NAMED and isinstance(value, dict):
                parts[key] = {name: self.plain(v, depth, within) for name, v in value.items() if v is not False}
            elif key in (*_LISTED, "items") and isinstance(value, list) and value:  # in old drafts, `items` of a tuple
                parts[key if key in _LISTED else "prefixItems"] = [self.plain(v, depth, within) for v in value]
            elif key in _SINGLE and (inner := self.plain(value, depth, within)):
                parts[key] = inner
        return parts

    def _typed(self, plain: Schema, schema: Schema) -> Schema:
        """Add the type, with a list of types as a choice."""
        given = schema.get("type")
        types = [name for name in _TYPES if name in (given if isinstance(given, list) else [given])]
        if types and "null" not in types and schema.get("nullable") is True:  # as OpenAPI says it
            types.append("null")
        if "array" in types:  # OpenAI refuses an array without it
            plain.setdefault("items", {})
        if len(types) == 1:
            plain["type"] = types[0]
        elif types:
            notes = {key: plain.pop(key) for key in ("description", "default") if key in plain}
            plain = notes | {"anyOf": [_NULL if name == "null" else _of_type(plain, name) for name in types]}
        options = [option for option in plain.pop("anyOf", ()) if self._keep_null or option != _NULL]
        return _both(options[0] if len(options) == 1 else {"anyOf": options} if options else {}, plain)


def _of_type(plain: Schema, name: str) -> Schema:
    foreign = {"items": "array", "properties": "object", "required": "object"}
    return {key: value for key, value in plain.items() if foreign.get(key, name) == name} | {"type": name}


def _values(schema: Schema) -> Schema:
    """The keywords that hold no schema, without those that would get a whole request refused."""
    plain = {key: value for key, value in schema.items() if type(value) in _VALUES.get(key, ())}
    for key in ("default", "enum"):
        if plain.get(key) in ("", []):
            del plain[key]
    if "required" in plain:
        plain["required"] = list(dict.fromkeys(name for name in plain["required"] if isinstance(name, str)))
    try:
        re.compile(plain.get("pattern", ""))
    except (re.error, OverflowError):  # another dialect
        return _both(plain, _note(plain, f"It must match {plain.pop('pattern')}"))
    return plain


def _note(schema: Schema, words: str) -> Schema:
    return {"description": f"{schema.get('description', '')} {words}".strip()}


def _both(one: Schema, other: Schema) -> Schema:
    """A schema with the keywords of both. Where they differ, the second one's stand."""
    both = one | other
    if "properties" in one and "properties" in other:
        first, second = one["properties"], other["properties"]
        both["properties"] = {name: _both(first.get(name, {}), second.get(name, {})) for name in first | second}
    if "required" in one and "required" in other:
        both["required"] = list(dict.fromkeys(one["required"] + other["required"]))
    return both


def _flattened(schema: Schema) -> Schema:
    """Offer the arguments of all choices side by side, and say in words what providers refuse at the top."""
    top = dict(schema)
    for part in map(_flattened, top.pop("allOf", ())):
        top = _both(top, part | (_note(top, part["description"]) if "description" in part else {}))
    for key, count in (("oneOf", "exactly"), ("anyOf", "at least")):
        if options := [_flattened(option) for option in top.pop(key, ()) if option != _NULL]:
            rule = f"Give {count} one of these sets of arguments: {'; '.join(map(_summary, options))}."
            top = _both(_either(options, top.get("properties", {})), top) | _note(top, rule)
    if rules := {key: top.pop(key) for key in ("enum", "const", "not", "if", "then", "else") if key in top}:
        top |= _note(top, f"The arguments must also fit this schema: {json.dumps(rules, ensure_ascii=False)}")
    return top


def _either(options: list[Schema], shared: Schema) -> Schema:
    """One object that takes the arguments of any of the options. `shared` are those declared beside them."""
    forms: dict[str, list[Schema]] = {}
    for option in options:
        for name, form in ({name: {} for name in shared} | option.get("properties", {})).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    properties = {
        name: {} if {} in found else found[0] if len(found) == 1 else {"anyOf": found} for name, found in forms.items()
    }
    required = reduce(lambda kept, more: [n for n in kept if n in more], (o.get("required", []) for o in options))
    return {"properties": properties} | ({"required": required} if required else {})


def _summary(option: Schema) -> str:
    """One choice, such as (kind="file", path, optional mode)."""
    properties, required = option.get("properties", {}), option.get("required", [])
    words = []
    for name in dict.fromkeys([*required, *properties]):
        form = properties.get(name, {})
        values = [form["const"]] if "const" in form else form.get("enum", [])
        fixed = f"={json.dumps(values[0], ensure_ascii=False)}" if len(values) == 1 else ""
        words.append(f"{'' if name in required else 'optional '}{name}{fixed}")
    return f"({', '.join(words)}) {option.get('description', '')}".strip()
