import subprocess

import pytest

from crew.memory.versions import Content, Versions
from crew.workspace.diffs import diff_file
from crew.workspace.patches import patch_file
from crew.workspace.tree import Tree

FILE, PROGRAM, LINK = 0o100644, 0o100755, 0o120777


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ((b"a\n", FILE), (b"b", FILE), "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n\\ No newline at end of file\n"),
        (None, (b"there", LINK), "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+link to there\n"),
        ((b"a", FILE), (b"a", PROGRAM), "Mode of f changed from -rw-r--r-- to -rwxr-xr-x\n"),
        ((b"a\n", FILE), (b"a\r\n", FILE), "Line ends or encoding of f changed\n"),
        ((b"\0\0\xff", FILE), None, "Binary file f deleted\n"),
        (None, (b"a" * 5_000_001, FILE), "Large file f created\n"),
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


def test_git_applies_every_kind_of_change(tmp_path):
    texts = [b"", b"a\n", b"a", b"a\r\nb\rc\x0c\r\n", b"\xef\xbb\xbfa\n", b"caf\xe9\n", bytes(range(256))]
    kinds = [None, *(Content(text, FILE) for text in texts), Content(b"a\n", PROGRAM), Content(b"there", LINK)]
    changes = {f"{m}/{n}": (old, new) for m, old in enumerate(kinds) for n, new in enumerate(kinds)}
    for name in ("a b", 'q"\\', "tab\tand\nline", "\u00fc", "end "):
        changes |= {f"{name}/{name}": (kinds[2], kinds[3]), f"empty {name}": (None, kinds[1])}
    changes |= {"long": (kinds[2], Content(b"a" * 5_000_001, FILE)), "d": (kinds[2], None), "d/f": (None, kinds[2])}
    (tmp_path / "work").mkdir()
    tree, versions = Tree(tmp_path / "work"), Versions(tmp_path / "run")
    patch = ""
    for path, pair in sorted(changes.items()):
        patch += patch_file(versions, path, *(content and versions.keep(content) for content in pair))
        patch += patch_file(versions, "large", None, "unkept-1-2") * (len(patch) % 2)
        if pair[0]:
            tree.write(path, pair[0], durable=False)
    versions.close()
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=tree.root, check=True, umask=0o022)
    found = {path: None if (tree.root / path).is_dir() else tree.load(path) for path in changes}
    assert found == {path: new for path, (_, new) in changes.items()}
