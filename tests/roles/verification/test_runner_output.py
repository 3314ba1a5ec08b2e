"""Reading the tests from each runner's output."""

import pytest

from crew.roles.verification.runner_output import shortfall, tally_of

OUTPUTS = {
    "pytest": "=== 1 failed, 2 passed, 1 skipped, 3 warnings in 0.12s ===",
    "pytest -q": "\x1b[31m1 failed\x1b[0m, 2 passed, 1 xfailed in 61.00s (0:01:01)",
    "unittest": "Ran 4 tests in 0.001s\n\nFAILED (failures=1, skipped=1)",
    "jest": "Test Suites: 1 failed, 1 total\nTests:       1 failed, 1 skipped, 2 passed, 4 total",
    "vitest": " Test Files  1 failed (1)\n      Tests  1 failed | 2 passed | 1 skipped (4)",
    "node": "# tests 4\n# pass 2\n# fail 1\n# skipped 1\n# todo 0",
    "go -v": "=== RUN   A\n--- PASS: A (0s)\n--- PASS: B (0s)\n--- FAIL: C (0s)\n--- SKIP: D (0s)\nFAIL\tm\t0.1s",
    "cargo": "test result: ok. 2 passed; 0 failed; 1 ignored;\ntest result: FAILED. 0 passed; 1 failed; 0 ignored;",
}


@pytest.mark.parametrize("runner", OUTPUTS)
def test_each_runner_is_counted(runner):
    tally = tally_of(OUTPUTS[runner])
    assert (tally.passed, tally.failed, tally.skipped) == (2, 1, 1)


@pytest.mark.parametrize(
    ("before", "now", "word"),
    [
        ("1 failed, 1 passed in 1s", "1 passed in 1s", "missing"),
        ("1 failed, 1 passed in 1s", "1 passed, 1 skipped in 1s", "skipped"),
        ("1 error in 1s", "", "no test results"),
        ("t.py::a FAILED\n1 failed in 1s", "t.py::a SKIPPED\nt.py::b PASSED\n1 passed, 1 skipped in 1s", "t.py::a"),
        ("--- FAIL: A (0s)\nFAIL\tm\t0.1s", "ok  \tm\t0.1s [no tests to run]", "no test results"),
        ("--- FAIL: A (0s)\n--- FAIL: B (0s)\nFAIL\tm\t0.1s", "ok  \tm\t0.1s", ""),
        ("2 passed in 1s", "2 passed, 1 skipped in 1s", ""),
        ("some other tool", "", ""),
    ],
)
def test_a_pass_that_shows_less_is_named(before, now, word):
    how, _ = shortfall(tally_of(before), tally_of(now))
    assert word in how and bool(how) == bool(word)
