"""Messages and questions between agents, and to the user."""

from protocols.addresses import find_address
from protocols.errors import CommandError
from protocols.events import Message
from protocols.ports import Office
from protocols.records import ALL, HUMAN, Result
from protocols.text import plain_name
from roles.commands.base import builtin

_PERSON = (HUMAN, "user")


def _address(office: Office, to: str) -> str:
    state = office.state
    try:
        return find_address(to, state.agents, state.tasks)
    except LookupError as error:
        if plain_name(to) in _PERSON:
            return HUMAN
        raise CommandError(f"{error} The user is '{HUMAN}'.") from None


@builtin("journal", needs="teammates")
async def send_message(office: Office, to: str, text: str) -> str:
    """Tell an agent, a task, `all` or `human` something, without waiting."""
    address = _address(office, to)
    if not office.own.did(Message):
        office.note(Message(office.agent.name, address, text, thread=office.own.id))
    return f"Sent to {address}."


@builtin("journal")
async def ask(office: Office, to: str, question: str) -> Result:
    """Ask an agent and wait for the answer. Ask `human` only what you cannot decide: they may be away."""
    address, state = _address(office, to), office.state
    if address == HUMAN:
        return Result(await office.ask_person("question", question))
    if address == ALL:
        raise CommandError("Ask one agent. To tell everyone something, use send_message.")
    agent = state.agents.get(address) or state.agents[state.tasks[address].task.agent]
    answer = await office.consult(agent, question)
    return Result(answer.text, ok=answer.ok)


@builtin("journal", needs="teammates")
async def wait(office: Office) -> Result:
    """Sleep until a message arrives."""
    if office.own.kind == "lead":
        return Result("Waiting for news.", rest=True)
    if not await office.wait("message", lambda: office.state.mail.due(office.own)):
        raise CommandError("No message can come: nobody else is working. Go on with what you have.")
    return Result("A message has arrived.")


COMMANDS = (send_message, ask, wait)
