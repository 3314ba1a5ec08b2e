"""Compares what a journal folds to with what the live run had."""

from crew.protocols import events as ev
from crew.protocols.state import State
from crew.protocols.transcript import Transcripts
from tests.simulation.provider import PROVIDER, serial_of


def differences(live, events):
    """The places in which the live state is not that of its journal."""
    collected = [event for event in events if not isinstance(event, ev.Posted) or _has(live, event)]
    return list(_differences(live, State(collected), "state"))


def _has(live, post):
    """A post may have landed after the run last looked."""
    if isinstance(post, ev.Message):
        return post.id in live.mail.messages
    return post.id in live.answers if isinstance(post, ev.Answered) else True


# Requests to a live process, which one that is ending does not collect, and the coordinator's own list of work.
_NOT_COMPARED = ("paused", "stop_asked", "to_cancel")


def _differences(live, replayed, place):
    if (
        place.rpartition(".")[0] == "state.mail._waiting"
    ):  # they are read in the order of their times, not of their arrival
        live, replayed = ({message.id: message for message in each or ()} for each in (live, replayed))
    if isinstance(live, dict):  # a lookup may have added an empty entry
        pairs = [(key, live.get(key), replayed.get(key)) for key in {*live, *replayed}]
        pairs = [pair for pair in pairs if pair[1] or pair[2]]
    elif type(live).__module__.startswith("crew.") and type(live).__eq__ is object.__eq__:
        pairs = [(name, value, getattr(replayed, name)) for name, value in vars(live).items()]
    else:
        if live != replayed:
            yield place, live, replayed
        return
    for name, one, other in pairs:
        if name not in _NOT_COMPARED:
            yield from _differences(one, other, f"{place}.{name}")


def misremembered(events):
    """The replies whose request, as derived from the journal, is not the one that the provider got."""
    state, transcripts, asked, wrong = State(), Transcripts(), {}, []
    for event in events:
        state.apply(event)
        transcripts.apply(event, state)
        if isinstance(event, ev.CallStarted):
            asked[event.thread] = transcripts[event.thread].turns("default")
        elif isinstance(event, ev.Replied) and asked[event.thread] != PROVIDER.seen[serial_of(event)].request.turns:
            wrong.append(event.text)
    return wrong
