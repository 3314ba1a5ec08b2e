"""A support endpoint. Each tenant's agent sees only that tenant's orders, and a refund waits for a person."""

import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse

import crew


class Shop:
    """One tenant's data. Its methods are that tenant's tools."""

    def __init__(self, prices: dict[str, int]) -> None:
        self.prices = prices
        self.refunded: list[str] = []

    def orders(self) -> dict[str, int]:
        """Each order that can be refunded, with its price in cents."""
        return self.prices

    def refund(self, order: str) -> str:
        """Pay an order back in full."""
        cents = self.prices.pop(order)
        self.refunded.append(order)
        return f"Refunded {cents} cents."


def team_of(shop: Shop) -> crew.Team:
    support = {"prompt": "You answer a shop's customers, in a sentence or two.", "commands": ["orders", "refund"]}
    return crew.Team(agents={"support": support}, tools=[shop.orders, shop.refund], approve=["refund"])


def model() -> str | None:
    """None is the default model. A test overrides this dependency with a script."""
    return None


SHOPS = {"acme": Shop({"A-1": 1900}), "zeta": Shop({"Z-7": 4500})}
TEAMS = {tenant: team_of(shop) for tenant, shop in SHOPS.items()}
LIVE: dict[tuple[str, str], crew.Run] = {}  # by tenant and run
app = FastAPI()


@app.post("/{tenant}/questions")
async def ask(
    tenant: str, question: Annotated[str, Body(embed=True, min_length=1)], model: Annotated[str | None, Depends(model)]
) -> StreamingResponse:
    """Stream a JSON line for each approval that is needed, and then one with the answer."""
    if tenant not in TEAMS:
        raise HTTPException(404, "There is no such tenant.")

    async def lines() -> AsyncIterator[str]:
        async with TEAMS[tenant].start(question, model=model, tokens=100_000) as run:  # a client that leaves stops it
            LIVE[tenant, run.id] = run
            try:
                async for event in run.events():
                    if event.type == "asked":
                        yield json.dumps({"approve": event.text, "at": f"/{tenant}/runs/{run.id}/{event.id}"}) + "\n"
                result = await run.result()
                yield json.dumps({"status": result.status, "answer": result.summary}) + "\n"
            finally:
                del LIVE[tenant, run.id]

    return StreamingResponse(lines(), media_type="application/x-ndjson")


@app.post("/{tenant}/runs/{run}/{question}")
async def decide(tenant: str, run: str, question: str, answer: Annotated[str, Body(embed=True)]) -> bool | None:
    """Approve with "yes". Any other answer refuses, and the agent reads it."""
    if (tenant, run) not in LIVE:
        raise HTTPException(404, "There is no such live run.")
    try:
        return await LIVE[tenant, run].answer(question, answer)
    except crew.CrewError as error:
        raise HTTPException(409, str(error)) from error
