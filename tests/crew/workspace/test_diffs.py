import pytest

from crew.memory.versions import Content, Versions
from crew.workspace.diffs import diff_file

FILE, PROGRAM, LINK = 0o100644, 0o100755, 0o120777


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ((b"a\n", FILE), (b"b", FILE), "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n\\ No newline at end of file\n"),
        (None, (b"there", LINK), "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+link to there\n"),
        ((b"a", FILE), (b"a", PROGRAM), "Mode of f changed from -rw-r--r-- to -rwxr-xr-x\n"),
        ((b"a\n", FILE), (b"a\r\n", FILE), "Line ends or encoding of f changed\n"),
        ((b"\0\0\xff", FILE), None, "Binary file f deleted\n"),
        (None, (b"a" * 2_000_000, FILE), "Large file f created\n"),
        (None, (b"", FILE), "Empty file f created\n"),
        ((b"a", FILE), (b"a", FILE), ""),
    ],
)
def test_a_change_is_described(tmp_path, before, after, expected):
    versions = Versions(tmp_path)
    kept = [content and versions.keep(Content(*content)) for content in (before, after)]
    versions.commit()
    versions.close()
    assert diff_file(versions, "f", *kept) == expected
