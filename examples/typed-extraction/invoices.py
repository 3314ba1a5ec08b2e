"""Reads an invoice out of an email. An answer whose lines do not add up goes back to the agent."""

import datetime
import sys
from typing import Self

from pydantic import BaseModel, model_validator

import crew


class Line(BaseModel):
    item: str
    cents: int


class Invoice(BaseModel):
    seller: str
    due: datetime.date
    lines: list[Line]
    total_cents: int

    @model_validator(mode="after")
    def adds_up(self) -> Self:
        if (cents := sum(line.cents for line in self.lines)) != self.total_cents:
            raise ValueError(f"the lines add up to {cents}, not to the total")
        return self


team = crew.Team(agents={"clerk": {"prompt": "You copy invoices exactly. Never guess a figure.", "commands": []}})


def extract(email: str, model: str | crew.testing.Script | None = None) -> Invoice:
    result = team.run_sync(f"Extract the invoice from this email:\n\n{email}", output=Invoice, model=model)
    if result.status != "done":
        raise ValueError(f"No invoice was read. {result.reason}")
    return result.output


if __name__ == "__main__":
    print(extract(sys.stdin.read()).model_dump_json(indent=2))
