import random
from contextlib import closing

import pytest

from crew.memory.versions import Content, Versions

FILES = {
    "random bytes": lambda: random.Random(0).randbytes(2_000_000),
    "a table": lambda: b"".join(b"%d,ok\n" % n for n in range(200_000)),
    "a column of bits": lambda: b"".join(b"%s\n" % f"{n:b}".encode() for n in range(110_000)),
    "one line": lambda: b",".join(f"{n:b}".encode() for n in range(110_000)),
}


@pytest.mark.parametrize("kind", FILES)
def test_insertions_in_a_big_file_do_not_each_keep_a_whole_copy(tmp_path, kind):
    data, kept = FILES[kind](), {}
    with closing(Versions(tmp_path / "run")) as versions:
        for n in range(8):
            data = data[: n * 1000] + b"one more row\n" + data[n * 1000 :]
            kept[versions.keep(Content(data, 0o100644))] = data
            versions.commit()
        assert all(versions.get(version).data == data for version, data in kept.items())
    assert (tmp_path / ".contents/contents.db").stat().st_size < 2 * len(data)
