"""One model entry during a run: its provider, its rate limiter, and the limits and prices learnt from its server."""

from crew.models.endpoint import OUTPUT_TOKENS, Endpoint
from crew.models.pacing import Pacer
from crew.models.prices import Meter
from crew.models.provider import Exhausted
from crew.models.resolve import connect
from crew.protocols.records import Cost

_LEAST_OUTPUT = 1024  # tokens; with fewer, most replies that write a file are cut off


class Model:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.provider = connect(endpoint)
        self.pacer = Pacer(endpoint.spec.rpm, endpoint.spec.tpm)
        claude = endpoint.spec.api == "messages" or "claude" in endpoint.spec.name.lower()
        self.meter = Meter(endpoint.pricing, endpoint.spec.params, claude)
        self.window = endpoint.context_tokens
        self.output_limit = endpoint.max_output_tokens
        self.down_until = 0.0
        self.answers = 0
        self._reasons = self._economised = False

    @property
    def room(self) -> int:
        """Tokens for a request's input."""
        return self.window - self.output_limit

    def shrink(self, window: int) -> None:
        if window < self.window:
            self.window, self.output_limit = window, min(self.output_limit, window // 4)

    def allow_longer_replies(self) -> None:
        """Double the output limit, up to a cap, unless the user set it."""
        if self.endpoint.spec.max_output_tokens is None:
            cap = min(max(16_384, 4 * self.endpoint.max_output_tokens), self.window // 4)
            self.output_limit = max(self.output_limit, min(self.output_limit * 2, cap))

    def allow_reasoning(self) -> None:
        """Give a model that turns out to reason the room for it, once, unless its server has lowered the limits."""
        endpoint = self.endpoint
        lowered = self.window < endpoint.context_tokens or self.output_limit < endpoint.max_output_tokens
        if not self._reasons and not lowered:
            self.output_limit = max(self.output_limit, endpoint.reasoning_output_tokens)
        self._reasons = True

    def economise(self) -> bool:
        """Take back the default room for reasoning, once, so that a small budget can be used. False if it has none."""
        roomy = OUTPUT_TOKENS < self.output_limit == self.endpoint.reasoning_output_tokens
        if not roomy or self._economised or self.endpoint.spec.max_output_tokens:
            return False
        self.output_limit, self._reasons, self._economised = OUTPUT_TOKENS, True, True
        return True

    def worst_case(self, input_tokens: int, output_tokens: int) -> Cost:
        return Cost(self.meter.ceiling(input_tokens, output_tokens), input_tokens, output_tokens)

    def ask_for_less(self, fault: Exhausted, asked: Cost, window: int) -> bool:
        """Lower the limits so that a refused request, built for `window`, will fit. False if nothing would help."""
        if fault.allowance and self.answers and fault.allowance < min(window, asked.tokens):
            self.shrink(fault.allowance)  # shorter conversations did fit, so this one can be summarised
            return True
        fits = asked.output_tokens - fault.excess if fault.most_output is None else fault.most_output
        if not _LEAST_OUTPUT <= fits < asked.output_tokens:
            return False
        # The next request has a longer prompt, or less credit.
        self.output_limit = min(self.output_limit, fits if fault.lasting else max(fits * 3 // 4, _LEAST_OUTPUT))
        return True
