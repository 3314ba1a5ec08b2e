import pytest

from crew.roles.supervision.loop_steps import normalized

IDS = ["0x7FAB12", "3f2a9c1b", "12345678-1234-1234-1234-123456789012", "tmpab_d3xyz", "pytest-7", "pid=41"]
IDS += ["Request-Id: q7", "trace_id=z"]
TIMES = ["5s", "5 s", "0.25 ms", "3µs", "7us", "2 ns", "4 seconds", "1m3.5s", "9:05:59", "19:05:59.2", "1700000000"]


@pytest.mark.parametrize("noise", IDS + TIMES)
@pytest.mark.parametrize("word", ["got", "déjà"])
def test_ids_and_timings_are_taken_out(noise, word):
    assert normalized(f"{word} {noise} here") == f"{word} # here"
