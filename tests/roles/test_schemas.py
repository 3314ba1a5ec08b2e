import json

import pytest
from jsonschema import Draft202012Validator

from crew.roles.schemas import plain_schema

TEXT = {"type": "string"}


def choice(kind, name):
    return {"properties": {"kind": {"const": kind}, name: TEXT}, "required": ["kind", name]}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"oneOf": [choice("a", "x"), choice("b", "y")]}, {"kind": "b", "y": ""}, {"kind": "c"}),
        ({"allOf": [{"properties": {"x": TEXT}}, {"required": ["x"]}], "not": {"required": ["y"]}}, {"x": ""}, {}),
        ({"properties": {"x": {"type": ["array", "string", "null"]}}}, {"x": None}, {"x": 1}),
        ({"properties": {"title": TEXT, "default": {"$ref": "#/properties/title"}}}, {"default": ""}, {"default": 1}),
        ({"type": "object", "properties": {"next": {"$ref": "#"}}}, {"next": {"next": {}}}, {"next": 1}),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"required": ["x"]}}}, {"x": 1}, {}),
        ({"properties": {"x": {"type": "array", "items": [TEXT]}, "y": {"$ref": "other"}}}, {"x": [""]}, {"x": [1]}),
        (
            {"properties": {"x": {"type": "str", "required": True, "pattern": r"\p{L}", "enum": [1]}}},
            {"x": 1},
            {"x": 2},
        ),
    ],
)
def test_a_schema_keeps_its_meaning_in_a_form_that_providers_take(schema, good, bad):
    plain = plain_schema(schema, keep_null=True)
    Draft202012Validator.check_schema(plain)
    assert plain["type"] == "object" and not plain.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}
    assert "$ref" not in json.dumps(plain) and '"type": [' not in json.dumps(plain)
    assert Draft202012Validator(plain).is_valid(good) and not Draft202012Validator(plain).is_valid(bad)


def test_the_rule_of_a_choice_is_said_in_words():
    said = plain_schema({"oneOf": [choice("a", "x"), choice("b", "y")]})["description"]
    assert said == 'Give exactly one of these sets of arguments: (kind="a", x); (kind="b", y).'


def test_references_cannot_multiply_without_end():
    definitions = {str(n): {"properties": {key: {"$ref": f"#/$defs/{n + 1}"} for key in "abcd"}} for n in range(40)}
    assert len(json.dumps(plain_schema({"$ref": "#/$defs/0", "$defs": definitions}))) < 20_000
