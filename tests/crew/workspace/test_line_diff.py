import random
import subprocess

import anyio
import pytest
from anyio import from_thread, to_thread
from hypothesis import given
from hypothesis import strategies as st

from crew.workspace import line_diff
from crew.workspace.line_diff import differences, unified_diff

ROWS = [f"{n},ok\n" for n in range(10_000)]
FLAGS = random.Random(0).choices(["yes\n", "no\n"], k=10_000)
LINES = st.lists(st.integers(0, 3) | st.integers(0, 40), max_size=40)


@given(LINES, LINES, st.sampled_from([2, 6, 2000]))
def test_the_differences_turn_the_old_lines_into_the_new(old, new, window):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(line_diff, "_WINDOW", window)
        found = list(differences(old, new))
    for start, end, new_start, new_end in reversed(found):
        old[start:end] = new[new_start:new_end]
    assert old == new


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        (ROWS, [row.replace("ok", "") if n % 2 else row for n, row in enumerate(ROWS)], 10_000),
        (ROWS, ROWS[3000:] + ROWS[:3000], 6000),
        (ROWS, ROWS[::-1], 19_998),
        (ROWS, [*ROWS[1:8], *ROWS[9:15], *ROWS[16:], "end"], 4),
        (FLAGS, FLAGS[:10] + FLAGS[15:9000] + FLAGS[9001:], 6),
    ],
    ids=["every other row", "a moved block", "reversed", "hunks that nearly touch", "no unique line"],
)
def test_a_long_diff_is_short_and_git_applies_it(tmp_path, monkeypatch, old, new, changed):
    compared, compare = [], line_diff._common_lines
    monkeypatch.setattr(line_diff, "_common_lines", lambda a, b: compared.append(len(a) * len(b)) or compare(a, b))
    diff = unified_diff(old, new, "a/f", "b/f")
    assert sum(line[0] in "+-" for line in diff.splitlines()[2:]) == changed
    assert sum(compared) <= 2000 * len(old)
    (tmp_path / "f").write_text("".join(old))
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text() == "".join(new)


@pytest.mark.anyio
async def test_a_diff_ends_when_its_task_is_cancelled():
    seen = []

    def compare():
        for difference in differences(FLAGS, FLAGS[::-1]):
            seen.append(difference)
            from_thread.run_sync(scope.cancel)

    with anyio.CancelScope() as scope:
        await to_thread.run_sync(compare)
    assert scope.cancelled_caught and 0 < seen[-1].end < 2000
