"""Reads which tests ran from what a test runner printed: pytest, unittest, Jest, Vitest, node, go and cargo."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SUMMARY = re.compile(
    r"^=* ?(\d+ [a-z]+(?: passed)?(?:, \d+ [a-z ]+)*) in [\d.]+s"  # pytest
    r"|^\s*Tests:? +(\d+ (?:passed|failed|skipped|todo).*)"  # Jest, Vitest
    r"|^test result: \w+\. (.*)",  # cargo
    re.MULTILINE,
)
_UNITTEST = re.compile(r"^Ran (\d+) tests? in \S+\s+(?:OK|FAILED|NO TESTS RAN)(.*)", re.MULTILINE)
_NODE = re.compile(r"^[#\u2139] (pass|fail|skipped|todo) (\d+)$", re.MULTILINE)
_GO_TEST = re.compile(r"^--- (PASS|FAIL|SKIP): ", re.MULTILINE)
_GO_PACKAGE = re.compile(r"^(ok|FAIL) *\t\S+\t(?:[\d.]+s|\(cached\))(?!.*no tests to run)", re.MULTILINE)
_KINDS = {
    **dict.fromkeys(("passed", "pass", "ok", "xpassed"), "passed"),
    **dict.fromkeys(("failed", "fail"), "failed"),
    **dict.fromkeys(("skipped", "skip", "ignored", "todo", "xfailed"), "skipped"),
    **dict.fromkeys(("error", "errors"), "errors"),
}
_NAMED = (
    r"^(?P<name>\S+::\S+) (?P<how>PASSED|FAILED|SKIPPED|XFAIL)",
    r"^(?P<how>FAILED|ERROR) (?P<name>\S+\.py\S*)",
    r"^\w+ \((?P<name>[\w.]+\.test\w*)\) \.\.\. (?P<how>ok|FAIL|ERROR|skipped|expected failure)",
    r"^(?P<how>FAIL|ERROR): \S+ \((?P<name>[\w.]+)\)",
    r"^test (?P<name>\S+) \.\.\. (?P<how>ok|FAILED|ignored)",
    r"^--- (?P<how>PASS|FAIL|SKIP): (?P<name>\S+)",
    r"^ ?(?P<how>FAIL) +(?P<name>\S+\.\w+)",
)


@dataclass(frozen=True)
class Tally:
    """The tests that an output shows. Only some forms of output give names."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    errors: int = 0  # tests, or whole files, that could not be started
    passed_names: frozenset[str] = frozenset()
    failed_names: frozenset[str] = frozenset()
    skipped_names: frozenset[str] = frozenset()

    @property
    def ran(self) -> int:
        return self.passed + self.failed


def tally_of(output: str) -> Tally:
    output = _COLOUR.sub("", output)
    counts: Counter[str] = Counter()
    for word, count in _counts(output):
        counts[_KINDS.get(word.lower(), "")] += count
    names: dict[str, set[str]] = {"passed": set(), "failed": set(), "skipped": set()}
    for pattern in _NAMED:
        for found in re.finditer(pattern, output, re.MULTILINE):
            kind = _KINDS.get(found["how"].lower(), "skipped")
            names["failed" if kind == "errors" else kind].add(found["name"])
    passed, failed, skipped = map(frozenset, names.values())
    return Tally(counts["passed"], counts["failed"], counts["skipped"], counts["errors"], passed, failed, skipped)


def _counts(output: str) -> Iterator[tuple[str, int]]:
    for summary in _SUMMARY.findall(output):
        yield from ((word, int(count)) for count, word in re.findall(r"(\d+) ([a-z]+)", "".join(summary)))
    yield "failed", -len(re.findall(r"^SUBFAILED", output, re.MULTILINE))  # pytest counts these beside their test
    for total, details in _UNITTEST.findall(output):
        counts = Counter({word: int(count) for word, count in re.findall(r"(\w[a-z ]*)=(\d+)", details)})
        skipped = counts["skipped"] + counts["expected failures"]
        ran = max(int(total) - skipped, 0)
        failed = min(counts["failures"] + counts["errors"], ran)  # each subtest counts as a failure
        yield from (("passed", ran - failed), ("failed", failed), ("skipped", skipped))
    yield from ((word, int(count)) for word, count in _NODE.findall(output))
    # Without -v, go names only the tests that fail, so its packages are counted.
    yield from ((word, 1) for word in (_GO_TEST if "=== RUN" in output else _GO_PACKAGE).findall(output))


def shortfall(before: Tally, now: Tally) -> tuple[str, frozenset[str]]:
    """How a pass shows less than an earlier run of the check, if it does, and the names of the tests concerned."""
    names = before.passed_names | before.failed_names
    if not now.ran and not now.skipped and (before.ran or before.errors):
        return "it shows no test results, and it did before the work", frozenset()
    if skipped := names & now.skipped_names:
        return f"tests that ran before the work are now skipped: {', '.join(sorted(skipped)[:5])}", skipped
    if now.ran < before.ran or (before.errors and not now.ran):
        how = "skipped" if now.skipped > before.skipped else "missing"
        gone = names - now.passed_names if now.passed_names else frozenset()
        return f"tests are {how}: {now.ran} ran, against {before.ran} before the work", gone
    return "", frozenset()
