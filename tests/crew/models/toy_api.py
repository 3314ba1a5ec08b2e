"""A made-up HTTP API: the one new file that a provider with an API of its own takes."""

from crew.models.reader import ReplyReader, read_usage
from crew.models.remote import HttpApi
from crew.protocols.conversation import Completion


def body(request, endpoint, quirks):
    return {"ask": request.turns[-1]}


class ToyReader(ReplyReader):
    def feed(self, event):
        self._text, self.usage, self.finished = event["say"], read_usage(event["used"]), True

    def completion(self):
        return Completion(self._text, "", (), {}, self.usage, False)


API = HttpApi(body, ToyReader, headers=lambda key: {"X-Toy-Key": key})
