"""A JSON Schema of team files, as lenient as the loader."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from crew.teamfile.schema import TeamFileSpec

_TEXT = {"type": ["string", "number", "boolean"]}
_NULL = {"type": "null"}
_NUMBER_TEXT = {"type": "string", "pattern": r"^[-+]?[\d.][\d_.eE+-]*$|\$\{\w+\}"}  # 2_000_000 is text to an editor
_BOOLEANS = {"type": "string", "pattern": r"^([Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF|true|false)$|\$\{\w+\}"}
_VARIABLE = {"type": "string", "pattern": r"\$\{\w+\}"}


def editor_schema() -> dict[str, Any]:
    schema = TeamFileSpec.model_json_schema()
    for spec in (schema, *schema["$defs"].values()):
        spec["properties"] = {
            name: _widen(value, empty=name not in spec.get("required", ()))
            for name, value in spec["properties"].items()
        }
    agents = schema["$defs"]["TeamSpec"]["properties"]["agents"]["anyOf"]
    agents += [{"type": "string"}, {"type": "array", "items": {"anyOf": [{"type": "string"}, agents[0]]}}]
    schema["$defs"]["TeamSpec"]["properties"]["mcp"]["anyOf"].append({"type": "string"})
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema, "title": "Crew team file"}


def _widen(schema: dict[str, Any], empty: bool) -> dict[str, Any]:
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    bare = {key: value for key, value in schema.items() if key not in (*notes, "title")}
    options = [form for option in bare.get("anyOf", [bare]) if option != _NULL for form in _forms(option)]
    return notes | {"anyOf": [*options, _NULL] if empty else options}


def _forms(schema: dict[str, Any]) -> list[dict[str, Any]]:
    match schema:
        case {"enum": choices}:
            return [schema, _VARIABLE, *([{"const": False}] if "off" in choices else [])]
        case {"type": "string"}:
            return [_TEXT]
        case {"type": "integer" | "number"}:
            return [schema, _NUMBER_TEXT]
        case {"type": "boolean"}:
            return [schema, _BOOLEANS]
        case {"type": "array", "items": item}:
            return [schema | {"items": _widen(item, empty=True)}, *_forms(item)]
        case {"additionalProperties": dict(value)}:
            return [schema | {"additionalProperties": _widen(value, empty=True)}]
    return [schema]
