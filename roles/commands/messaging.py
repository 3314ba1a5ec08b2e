"""Messages and questions between agents, and to the user."""

from crew.protocols.addresses import find_address
from crew.protocols.errors import CommandError
from crew.protocols.events import Decided, Message
from crew.protocols.ports import TeamContext
from crew.protocols.records import ALL, HUMAN, Result
from crew.protocols.text import one_line, plain_name
from crew.roles.command import builtin

_MAX_DECISION = 500  # characters


def _address(ctx: TeamContext, to: str) -> str:
    try:
        return find_address(to, ctx.state.agents, ctx.state.tasks)
    except LookupError as error:
        if plain_name(to) in (HUMAN, "user"):
            return HUMAN
        raise CommandError(f"{error} The user is '{HUMAN}'.") from None


@builtin("journal", group="teamwork", has_event=True, needs="teammates")
async def send_message(ctx: TeamContext, to: str, text: str) -> str:
    """Tell an agent, a task, `all` or `human` something, without waiting."""
    address = _address(ctx, to)
    if not ctx.own.did(Message):
        ctx.note(Message(ctx.agent.name, address, text, thread=ctx.own.id))
    return f"Sent to {address}."


@builtin("journal", comes_with="send_message", has_event=True, needs="teammates")
async def note_decision(ctx: TeamContext, text: str) -> str:
    """Note a choice that other tasks must agree with, such as a name or an interface. Later tasks see it too."""
    if not 0 < len(text.strip()) <= _MAX_DECISION:
        raise CommandError(f"A decision takes 1 to {_MAX_DECISION} characters. Put details in a file, and name that.")
    if not ctx.own.did(Decided):
        ctx.note(Decided(ctx.own.task_id, one_line(text, _MAX_DECISION), thread=ctx.own.id))
    return "Noted."


@builtin("journal", group="teamwork")
async def ask(ctx: TeamContext, to: str, question: str) -> Result:
    """Ask an agent and wait for the answer. Ask `human` only what you cannot decide: they may be away."""
    address, state = _address(ctx, to), ctx.state
    if address == HUMAN:
        return Result(await ctx.ask_person("question", question))
    if address == ALL:
        raise CommandError("Ask one agent. To tell everyone something, use send_message.")
    agent = state.agents.get(address) or state.agents[state.tasks[address].task.agent]
    answer = await ctx.consult(agent, question)
    return Result(answer.text, ok=answer.ok)


@builtin("journal", group="teamwork", needs="teammates")
async def wait(ctx: TeamContext) -> Result:
    """Sleep until a message arrives."""
    if ctx.own.kind == "lead":
        return Result("Waiting for news.", rest=True)
    if not await ctx.wait("message", lambda: ctx.state.mail.due(ctx.own)):
        raise CommandError("No message can come: nobody else is working. Go on with what you have.")
    return Result("A message has arrived.")
