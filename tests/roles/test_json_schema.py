import pytest

from crew.roles.verification.json_schema import misfits, schema_fault


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", ["2032-02-29"], ["2031-02-29", "20310506"]),
        ("date-time", ["2031-05-06T14:30:00.5+02:00"], ["2031-02-30T14:30:00Z", "2031-05-06T14:30:00", "1700000000"]),
        ("time", ["23:59:60Z"], ["24:00:00Z", "noon"]),
        ("duration", ["P1DT2H", "PT0.5S"], ["P", "P1DT", "2 days"]),
        ("email", ["kim+a@example.org"], ["@", "kim @example.org", "kim@example..org"]),
        ("hostname", ["a-b.example.org"], ["-a.org", "a b"]),
        ("uri", ["https://example.org/a?b=%20#c", "urn:isbn:1"], ["example.org", "https://a b", "https://a\n"]),
        ("uuid", ["123e4567-e89b-12d3-a456-426614174000"], ["123"]),
        ("ipv4", ["192.0.2.1"], ["192.0.2.256"]),
        ("one-of-your-own", ["anything"], []),
    ],
)
def test_formats_are_enforced_on_texts(name, good, bad):
    assert [value for value in [*good, *bad, 5] if misfits(value, {"format": name})] == bad


def test_a_pattern_cannot_hang_the_process():
    assert misfits("a" * 80 + "!", {"pattern": "^(a|aa)+$"})


@pytest.mark.parametrize(
    "schema",
    [{"type": "day"}, {"items": {"$ref": "other.json"}}, {"pattern": "("}, {"$schema": 5}, {"$ref": "#"}],
)
def test_a_faulty_schema_is_named(schema):
    assert schema_fault(schema)
