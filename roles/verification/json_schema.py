"""Holds JSON values to a JSON Schema, formats included. `jsonschema` is slow to import, so import this only on need."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

import jsonschema
import msgspec
import regex
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from crew.protocols.text import clip

_MOST_MISFITS = 10
_PATTERN_SECONDS = 1
_TIME = r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)"
_LABEL = r"(?!-)[A-Z\d-]{1,63}(?<!-)"
_SCHEME = r"[A-Z][A-Z\d+.-]*:"
_URI = r"([\w.~:/?#\[\]@!$&'()*+,;=-]|%[\dA-F]{2})*"
_IRI = r"[^\s<>\"{}|\\^`]*"
# The formats that `jsonschema` checks only with further packages, or hardly at all. Each has an example for a model.
_FORMATS = {
    "date-time": (rf"\d{{4}}-\d\d-\d\dT{_TIME}", "2031-05-06T14:30:00Z"),
    "time": (_TIME, "14:30:00Z"),
    "duration": (r"P(?!$)(\d+Y)?(\d+M)?(\d+W)?(\d+D)?(T(?!$)(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?", "P1DT2H"),
    "email": (r"[^\s@<>,;:]+@[^\s@<>,;.]+(\.[^\s@<>,;.]+)*", "kim@example.org"),
    "hostname": (rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*\.?", "example.org"),
    "uri": (_SCHEME + _URI, "https://example.org/a"),
    "uri-reference": (_URI, "../a"),
    "iri": (_SCHEME + _IRI, "https://example.org/é"),
    "iri-reference": (_IRI, "../é"),
    "json-pointer": (r"(/([^~/]|~[01])*)*", "/a/0"),
}


def schema_fault(schema: dict[str, Any]) -> str:
    """What keeps this from being used as a schema, or nothing."""
    try:
        _validator(msgspec.json.encode(schema)).is_valid(None)  # raises if the schema is only a circle of references
    except jsonschema.SchemaError as error:
        return f"It is not a valid JSON Schema at {error.json_path}: {clip(error.message, 300)}."
    except Unresolvable as error:
        return f"Its $ref '{clip(error.ref, 200)}' leads nowhere. Put what it names under $defs: nothing is fetched."
    except (RecursionError, TypeError, AttributeError, ValueError) as error:
        return f"It is not a valid JSON Schema: {clip(str(error), 300)}."
    return ""


def misfits(value: Any, schema: dict[str, Any]) -> list[str]:
    """The first few ways in which a value does not fit a faultless schema, each as `PLACE: WHAT IS WRONG`."""
    try:
        errors = list(_validator(msgspec.json.encode(schema)).iter_errors(value))
    except RecursionError:
        return ["$: it is nested too deeply, or the schema refers to itself without end"]
    except Unresolvable as error:
        return [f"$: the schema's $ref '{clip(error.ref, 200)}' leads nowhere"]
    found = []
    for misfit in (best_match([error]) for error in errors[:_MOST_MISFITS]):  # within an `anyOf`, the nearest choice
        known = _FORMATS.get(misfit.validator_value) if misfit.validator == "format" else None
        found.append(f"{misfit.json_path}: {clip(misfit.message, 300)}" + (f", such as {known[1]}" if known else ""))
    return found


@lru_cache(maxsize=64)  # the runs of a batch or a server share their schema
def _validator(text: bytes) -> Validator:
    schema = msgspec.json.decode(text)
    dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    dialect.check_schema(schema)
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    _follow_references(root, Registry().resolver_with_root(root))
    formats = jsonschema.FormatChecker()
    for name in _FORMATS:
        formats.checks(name, raises=ValueError)(partial(_has_format, name))
    extend: Callable[..., type[Validator]] = jsonschema.validators.extend
    # An empty registry keeps a $ref from being fetched.
    return extend(dialect, {"pattern": _pattern})(schema, registry=Registry(), format_checker=formats)


def _follow_references(resource: Resource[Any], resolver: Any) -> None:
    """Raises `Unresolvable` now, rather than once a model has been paid for a value."""
    if isinstance(resource.contents, dict) and isinstance(reference := resource.contents.get("$ref"), str):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise Unresolvable(reference) from None
    for part in resource.subresources():
        if isinstance(part.contents, dict):
            _follow_references(part, resolver.in_subresource(part))


def _has_format(name: str, value: object) -> bool:
    if not isinstance(value, str):
        return True
    if name == "date-time":
        datetime.fromisoformat(value[:10])  # the day must exist
    return bool(re.fullmatch(_FORMATS[name][0], value, re.ASCII | re.IGNORECASE))


def _pattern(validator: Validator, pattern: str, value: object, schema: object) -> Iterator[jsonschema.ValidationError]:
    """As the usual keyword, but a pattern that backtracks for ever cannot hang the process."""
    try:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS):
            yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")
    except TimeoutError:
        yield jsonschema.ValidationError(f"it takes too long to match against {pattern!r}")
