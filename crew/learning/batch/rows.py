"""A batch's rows as text by column name, from a program's objects."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, time
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from crew.protocols.errors import CrewError
from crew.protocols.text import one_line, plain_name


class Row(NamedTuple):
    place: str  # where a person finds it, such as "rows.csv, line 7"
    inputs: dict[str, str]


def rows_of(objects: Iterable[object]) -> Iterator[Row]:
    for index, each in enumerate(objects):
        place = f"rows[{index}]"
        if isinstance(each, BaseModel):
            each = each.model_dump(by_alias=False)
        elif dataclasses.is_dataclass(each) and not isinstance(each, type):
            each = {field.name: getattr(each, field.name) for field in dataclasses.fields(each)}
        elif isinstance(each, tuple) and hasattr(each, "_asdict"):
            each = each._asdict()
        if not isinstance(each, Mapping):
            raise CrewError(
                f"{place} is a {type(each).__name__}: {one_line(repr(each), 60)}. "
                "A row is a mapping, a dataclass or a pydantic model, such as {'company': 'Alder'}."
            )
        yield row_of(place, list(each.items()))


def row_of(place: str, cells: list[tuple[Any, object]]) -> Row:
    names = column_names(place, [str(name) for name, _ in cells])
    if "" in names:
        raise CrewError(f"{place} has a value with no name. Name it, or remove it.")
    try:
        inputs = {name: as_text(value) for name, (_, value) in zip(names, cells, strict=True)}
        "".join([*inputs, *inputs.values()]).encode()
    except ValueError as error:  # such as half of a surrogate pair
        raise CrewError(f"{place} has a value that cannot be written as text ({error}). Mend it.") from None
    return Row(place, inputs)


def column_names(place: str, header: list[str]) -> list[str]:
    """Names differ only if a placeholder can tell them apart."""
    names, seen = [name.strip() for name in header], set()
    for name in filter(None, names):
        if plain_name(name) in seen:
            raise CrewError(f"{place} has two columns called '{one_line(name)}'. Rename one.")
        seen.add(plain_name(name))
    return names


def as_text(value: object) -> str:
    """A value as it would stand in a CSV file, so that every kind of file gives a model the same words."""
    if value is None or (isinstance(value, float) and value != value):  # pandas has NaN for an empty cell
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"  # Excel's precision
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() and not value.tzinfo else value)
    plain = to_jsonable_python(value, fallback=str)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
