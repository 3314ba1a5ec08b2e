"""Tells a model's thinking from its answer, where the server left both in the reply's text."""

import contextlib
import re
from collections.abc import Iterator

from crew.models.loose_json import read_at

_TAGS = ("think", "thinking", "thought", "reasoning", "reflection", "scratchpad", "seed:think", "mm:think")
# Each opening mark, with the mark that closes it. Case does not matter.
_BLOCKS = {f"<{tag}>": f"</{tag}>" for tag in _TAGS} | {
    "[think]": "[/think]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|start_thinking|>": "<|end_thinking|>",  # Cohere
    "<|channel>thought": "<channel|>",  # Gemma
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
# What some of these models put round their answer.
_ANSWER_STARTS = ("<|start_response|>", "<|start_text|>", "<|begin_of_solution|>")
_ANSWER_ENDS = ("<|end_response|>", "<|end_text|>", "<|end_of_solution|>", "<|return|>", "<|call|>", "<turn|>")


def _any_of(*marks: str) -> str:
    return "|".join(map(re.escape, marks))


# In Harmony, the format of gpt-oss, a header opens each message, and the analysis channel holds the thinking.
_HEADER = (
    r"(?:<\|end\|>\s*)?(?:<\|start\|>assistant[^<\n]*)?"
    r"<\|channel\|>(?P<channel>\w++)[^<\n]*(?:<\|constrain\|>[^<\n]*)?<\|message\|>"
)
_MARK = (
    rf"(?P<open>{_any_of(*_BLOCKS)})|(?P<close>{_any_of(*_BLOCKS.values())})|{_HEADER}"
    rf"|{_any_of(*_ANSWER_STARTS, *_ANSWER_ENDS)}"
)
_INNER_FENCE = r"```\w.*\n(?:(?!```).*\n)*+```\n"  # it names its language, unlike a closing fence
_QUOTE = (
    rf"(?<![`~])(?P<fence>`{{3,}}+|~{{3,}}+)[^`~\n]*\n(?>{_INNER_FENCE}|.*\n)*?[ \t]*(?P=fence)(?!\w)"
    r"|(?<!`)(?P<ticks>`++).+?(?P=ticks)|\*\*[<\[◁]\S{1,40}?\*\*"
    r"""|(?<!\w)"[^"\n]*"(?!\w)|<parameter=(?s:.*?)</parameter>|(?P<json>\{(?=\s*(?:["']|\w+\s*:)))"""
)
_CALL = r"""<tool_call>\s*[{\[<]|\[TOOL_CALLS\]|<\|python_tag\|>|<function=|\{\s*["']?(?:name|command|thoughts)\b"""
_BARE_HARMONY = r"(?s)\s*analysis(?=\S)(.*?)assistantfinal(.*)"  # the server removed the special tokens
_MAX_MARKS = 300  # each may cost a pass over the text, and a model stuck in a loop writes thousands


def split_thinking(text: str) -> tuple[str, str]:
    """The answer and the thinking. A mark in code, in a call's arguments or amid a sentence is only mentioned."""
    if "assistantfinal" in text and (bare := re.match(_BARE_HARMONY, text)):
        return bare[2].strip(), bare[1].strip()
    # The patterns are compiled on first use, so a model that writes no marks does not pay for them.
    if not any(sign in text for sign in "<[◁") or not re.search(_MARK, text, re.IGNORECASE):
        return (text if text.strip() else ""), ""
    answer: list[str] = []
    thoughts: list[str] = []
    start = at = 0  # the text before `start` is sorted, and that from there to `at` has only mentions
    for _ in range(_MAX_MARKS):
        if not (mark := _next_unquoted(_MARK, text, at)):
            break
        before, channel = text[start : mark.start()], mark["channel"]
        mentioned, at = _amid_sentence(before) or start < at == mark.start(), mark.end()
        if mark["open"] or channel == "analysis":
            end, after = _block_end(mark, leading=not before.strip())
            inside, closed = text[at:end], end < len(text)
            if not _opens_block(before, inside, closed):
                if closed and not inside.startswith((" ", ". ", ", ")):  # an example of a whole block
                    at = after
                continue
            answer.append(before)
            thoughts.append(inside)
            at = after
        elif mentioned and not (mark["close"] and re.search(_CALL, before)):
            continue
        elif mark["close"] or (not start and mark[0].startswith("<|end|>")):  # the chat template opened the block
            thoughts.append(before)
        else:
            answer.append(before)
        if channel and channel != "analysis" and (to := re.search(r"to=([\w.-]+)", mark[0])):
            arguments = text[at:].partition("<|call|>")[0]
            answer.append(f"<function={to[1]}>{arguments}</function>")  # a form that `calls_in_prose` reads
            at += len(arguments)
        start = at
    if not start:
        return text, ""
    words = "".join([*answer, text[start:]]).strip().removesuffix("<|end|>")
    if wrapped := re.fullmatch(r"(?s)<answer>(.*)</answer>", words):
        words = wrapped[1].strip()
    return words, "\n\n".join(filter(None, map(str.strip, thoughts)))


def _next_unquoted(wanted: str, text: str, at: int) -> re.Match[str] | None:
    pattern = re.compile(f"(?P<quote>{_QUOTE})|{wanted}", re.IGNORECASE)
    while (found := pattern.search(text, at)) and found["quote"]:
        at = found.end()
        if found["json"]:
            with contextlib.suppress(ValueError):
                at = read_at(text, found.start())[1]
    return found


def _block_end(opening: re.Match[str], leading: bool) -> tuple[int, int]:
    """Where a block's thinking ends, and where the text goes on. One that was cut off runs to the end."""
    text = opening.string
    closing = re.escape(_BLOCKS[opening[0].casefold()]) if opening["open"] else r"<\|end\|>|(?=<\|(?:start|channel)\|>)"
    # Thinking may leave a quotation open, so a block that surely is one ends at a quoted mark if it has no other.
    first = re.compile(closing, re.IGNORECASE).search(text, opening.end())
    found = first and (_next_unquoted(closing, text, opening.end()) or (first if leading else None))
    return found.span() if found else (len(text), len(text))


def _opens_block(before: str, inside: str, closed: bool) -> bool:
    if not before.strip() or (closed and re.search(_CALL, inside)):  # in doubt, a call is not run
        return True
    if before.endswith("\n"):
        return closed or not inside.startswith(" ")
    if not closed and not _amid_sentence(before) and re.search(_CALL, inside):
        return not inside.startswith(" ")
    return closed and not _amid_sentence(before) and not inside.startswith(" ")


def _amid_sentence(before: str) -> bool:
    """Whether a mark that follows this text is used as a word, or indented as a part of some document."""
    return bool(before.strip()) and before[-1] in " \t('" and before.rstrip(" ")[-1] not in ".!?}>"


_STREAMED_BLOCKS = _BLOCKS | {"<|channel|>analysis<|message|>": "<|end|>"}
_STREAMED_STARTS = (*_STREAMED_BLOCKS, *_ANSWER_STARTS, "<|start|>assistant", "<|channel|>final<|message|>")


class ThinkingStream:
    """Sorts a reply's pieces for display as they arrive. It knows only the blocks that come before the answer."""

    def __init__(self) -> None:
        self._held = ""  # what may be the first part of a mark
        self._closing = ""
        self._answering = False

    def feed(self, piece: str) -> Iterator[tuple[bool, str]]:
        """The text that can be shown now, each part with whether it is thinking."""
        text, self._held = self._held + piece, ""
        while text and not self._answering:
            if not self._closing:
                text = self._before_answer(text)
            elif end := re.search(re.escape(self._closing), text, re.IGNORECASE):
                yield True, text[: end.start()]
                text, self._closing = text[end.end() :], ""
            else:
                cut = text.rfind(self._closing[0])
                if cut >= 0 and self._closing.startswith(text[cut:].lower()):
                    text, self._held = text[:cut], text[cut:]
                yield True, text
                return
        yield False, text

    def rest(self) -> tuple[bool, str]:
        """What was held back, once the reply has ended."""
        return bool(self._closing), self._held

    def _before_answer(self, text: str) -> str:
        head = text.lstrip()[:40].lower()
        if mark := next((mark for mark in _STREAMED_STARTS if head.startswith(mark)), None):
            self._closing = _STREAMED_BLOCKS.get(mark, "")
            return text.lstrip()[len(mark) :]
        if any(mark.startswith(head) for mark in _STREAMED_STARTS):
            self._held = text
            return ""
        self._answering = True
        return text
