"""A program that uses the library. It is never run: mypy checks it with Crew's own source, as pyproject.toml says."""

from typing import Any, Literal, assert_type

from pydantic import BaseModel

import crew


class Answer(BaseModel):
    order: str


async def main(team: crew.Team) -> None:
    assert_type((await team.run("Go.", output=Answer, deps=1)).output, Answer)
    assert_type(team.run_sync("Go.", output=list[Answer]).output, list[Answer])
    assert_type(team.run_sync("Go.", output=Answer | None).output, Answer | None)
    assert_type(team.run_sync("Go.", output=Literal["spam", "ham"]).output, Literal["spam", "ham"])
    assert_type(team.run_sync("Go.", model=crew.testing.Script({"support": ["Hello."]})).output, Any)
    assert_type((await team.resume("r", output=int)).output, int)
    assert_type(await team.map([{"a": 1}], "Go.", output=Answer, usd_each=1), list[crew.Result[Answer]])
    async with team.start("Go.", output=Answer) as run:
        async for event in run.events():
            assert_type(event.seq, int)
        assert_type((await run.result()).output, Answer)

    # Strict mypy reports an ignore that is not needed, so these must be errors.
    await team.run("Go.", uds=1)  # type: ignore[call-arg]
    await team.run("Go.", usd="1")  # type: ignore[arg-type]
    crew.Taem()  # type: ignore[attr-defined]
