"""The providers' prompt caches. A prompt is a list of JSON blocks, a token is four bytes, and no entry expires."""

import hashlib
import json

LEAST_TOKENS = 1024
LOOK_BACK = 20  # blocks


def prefixes(blocks):
    """The digest and the tokens of the prompt up to each block."""
    hashed, size, found = hashlib.sha256(), 0, []
    for block in blocks:
        data = json.dumps(block).encode()
        hashed.update(data)
        size += len(data)
        found.append((hashed.hexdigest(), size // 4))
    return found


class PrefixCache:
    """Each way of billing gives the prompt's tokens, and how many of them were read and written."""

    def __init__(self):
        self._kept = set()

    def automatic(self, blocks):
        """OpenAI's: any earlier prefix is found, in steps of 128 tokens."""
        found = prefixes(blocks)
        total, read = found[-1][1], self._longest(found) // 128 * 128
        self._keep(found)
        return {"input": total, "read": read, "written": total - read if total >= LEAST_TOKENS else 0}

    def marked(self, blocks, marks):
        """Anthropic's: a prefix is kept only at a mark, and found only from a mark shortly after it."""
        found = prefixes(blocks)
        read = self._longest(prefix for mark in marks for prefix in found[: mark + 1][-LOOK_BACK:])
        self._keep(found[mark] for mark in marks)
        return {"input": found[-1][1], "read": read, "written": self._longest(found[mark] for mark in marks) - read}

    def _longest(self, found):
        return max((tokens for digest, tokens in found if digest in self._kept), default=0)

    def _keep(self, found):
        self._kept.update(digest for digest, tokens in found if tokens >= LEAST_TOKENS)
