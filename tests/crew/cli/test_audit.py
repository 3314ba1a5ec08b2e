import json

import pytest

from crew.cli.audit import audit
from crew.protocols.errors import CrewError


def trace(id, step, times=3):
    return json.dumps({"id": id, "goal": "Read.", "steps": [step] * times}, ensure_ascii=False)


@pytest.fixture
def rows(tmp_path):
    def run(content):
        (tmp_path / "traces.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(audit(tmp_path / "traces.jsonl"))

    return run


STEP = {"tool": "read", "args": {"path": "é.txt"}, "result": "one\u2028two"}


def test_each_trace_gets_a_row_with_steps_counted_from_zero(rows):
    stuck, healthy = rows(f"{trace('stuck', STEP, 7)}\n{trace(2, STEP, 2)}\n")
    assert [(a["kind"], a["step"], a["fatal"]) for a in stuck["alerts"]] == [("loop", 2, False), ("loop", 6, True)]
    assert "é.txt" in stuck["alerts"][0]["text"]
    assert healthy == {"id": 2, "alerts": []}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(rows, encoding):
    line = trace("a", STEP)
    assert rows(f"\r\n{line}\r\n  \r\n{line}".encode(encoding)) == rows(f"{line}\n{line}\n")


@pytest.mark.parametrize("value", ["text", {"a": [1]}, [1, 2], 3, None])
def test_arguments_and_results_may_be_any_json(rows, value):
    [row] = rows(trace("a", {"tool": "t", "args": value, "result": value}))
    assert [alert["step"] for alert in row["alerts"]] == [2]


@pytest.mark.parametrize(
    "bad",
    [
        b"{oops",
        b"[]",
        b'{"id": "b"}',
        b'{"id": "b", "steps": [{"args": 1}]}',
        b'"\xff"',
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_a_bad_line_is_named(rows, bad):
    with pytest.raises(CrewError, match="line 3"):
        rows(trace("a", STEP).encode() + b"\n\n" + bad)


def test_a_missing_file_is_explained(tmp_path):
    with pytest.raises(CrewError, match="Cannot read"):
        list(audit(tmp_path / "absent.jsonl"))
