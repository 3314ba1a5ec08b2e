"""Scores the day's leads. Run again on the same day, it goes on where it stopped and pays for no finished row."""

import asyncio
import csv
import datetime
import sys
from pathlib import Path

from pydantic import BaseModel, Field

import crew


class Score(BaseModel):
    fit: int = Field(ge=1, le=5, description="5 is a lead to call today.")
    why: str


team = crew.Team(agents={"analyst": {"prompt": "You score leads for a seller of warehouse software.", "commands": []}})


async def main(leads: Path) -> int:
    with leads.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    goal, night = "Score {company}, who wrote: {message}", f"leads-{datetime.date.today()}"
    results = await team.map(rows, goal, output=Score, id=night, concurrency=20, usd=5, usd_each=0.25)

    for row, result in zip(rows, results, strict=True):
        if result.status == "done":
            print(f"{result.output.fit}  {row['company']}: {result.output.why}")
        else:
            print(f"?  {row['company']}: {result.status}. {result.reason}")
    print(f"Spent ${sum(result.spend.usd for result in results):.2f}.")
    return 0 if all(result.status == "done" for result in results) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(Path(sys.argv[1]))))
