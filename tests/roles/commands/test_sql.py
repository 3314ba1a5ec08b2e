import sqlite3
from contextlib import closing
from types import SimpleNamespace

import anyio
import pytest

from crew.protocols.errors import CommandError
from crew.roles.commands import sql as sql_commands
from tests.support.model_server import ModelServer
from tests.support.teams import DONE, Project, write
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio
ENDLESS = "with recursive c(n) as (select 1 union all select n + 1 from c)"


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path, protect=("locked.db",))
    for name in ("d.db", "locked.db"):
        with closing(sqlite3.connect(bench.root / name)) as db:
            db.executescript("pragma journal_mode=wal; create table t(n); insert into t values (7)")
    return bench


async def sql(bench, statement, database="d.db", writable=None):
    ctx = SimpleNamespace(workspace=bench.view(writable=writable))
    return (await sql_commands.sql.run(ctx, {"database": database, "statement": statement})).text


async def test_changes_are_made_together_and_undone(bench):
    before = bench.files()
    async with anyio.create_task_group() as group:
        for n in (1, 2, 3):
            group.start_soon(sql, bench, f"insert into t values ({n})")
    await sql(bench, "create table a(b)", "new/a b?#.db")
    with pytest.raises(CommandError, match="no such table"):
        await sql(bench, "delete from t; delete from missing")
    assert await sql(bench, "select sum(n) as total from t") == "total\n13\n[Rows: 1.]"
    assert set(bench.files()) == {*before, "new/a b?#.db"}
    bench.undo()
    assert bench.files() == before


async def test_protect_and_writable_stop_only_changes(bench):
    before = bench.files()
    assert "7" in await sql(bench, "create temp table c as select * from t; select * from c", "locked.db", [])
    cases = {"protected": ("locked.db",), "may not change": ("d.db", ["*.md"]), "outside": ("../d.db",)}
    for message, args in (cases | {"not a file": (".",), "Name a": (":memory:",)}).items():
        with pytest.raises(CommandError, match=message):
            await sql(bench, "delete from t", *args)
    assert bench.files() == before


@pytest.mark.parametrize("database", ["d.db", "new.db"])
@pytest.mark.parametrize(
    "statement",
    [
        "attach '{}' as o",
        "attach '{}' || '' as o",
        "vacuum into '{}'",
        "select load_extension('{}')",
        "pragma temp_store_directory='{}'",
        "pragma hard_heap_limit=0",
    ],
)
async def test_no_statement_reaches_another_file(bench, tmp_path, statement, database):
    with pytest.raises(CommandError, match="not allowed"):
        await sql(bench, statement.format(tmp_path / "out.db"), database)
    assert not (tmp_path / "out.db").exists()


async def test_limits(bench, monkeypatch):
    assert "first 200 rows" in await sql(bench, f"{ENDLESS} select * from c")
    with pytest.raises(CommandError, match="memory"):
        await sql(bench, "select length(randomblob(900000000))")
    monkeypatch.setattr(sql_commands, "SECONDS", 0.5)
    with pytest.raises(CommandError, match="timed out"):
        await sql(bench, f"{ENDLESS} select count(*) from c")


async def test_a_script_with_triggers_and_odd_values(bench):
    script = """create table log(a); -- it's a comment; really
        create trigger copy after insert on t begin insert into log values ('a;b'); end;
        insert into t values (1); vacuum; select a, null, x'00ff' from log;"""
    assert "a;b,NULL,[2 bytes]" in await sql(bench, script)
    with pytest.raises(CommandError, match="transaction"):
        await sql(bench, "begin")


async def test_a_database_in_use_or_too_large_is_only_read(bench, monkeypatch):
    with closing(sqlite3.connect(bench.root / "d.db", isolation_level=None)) as db:
        db.execute("insert into t values (5)")
        assert "12" in await sql(bench, "select sum(n) from t")
        with pytest.raises(CommandError, match="Another program"):
            await sql(bench, "delete from t")
    monkeypatch.setattr(sql_commands, "KEEP_LIMIT", 100)
    with pytest.raises(CommandError, match="only be read"):
        await sql(bench, "delete from t")


def test_a_json_output_must_fit_its_schema(tmp_path):
    schema = {"type": "object", "required": ["score"], "properties": {"score": {"type": "integer"}}}
    with ModelServer() as server:
        project = Project(tmp_path, server)
        texts = ('{"score": ', '{"score": "high"}', '{"score": 9}')
        script = [step for text in texts for step in (write("r.json", text), DONE)]
        project.solo(script, {"outputs": ["r.json"], "schema": schema})
        assert project.run().status == "done"
        assert "not valid JSON" in server.requests[2].news and "$.score" in server.requests[4].news
