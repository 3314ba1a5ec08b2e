"""Recognises the line numbers of `read_file` in text that a model copied from it."""

import re

LINE_NUMBER = re.compile(r"^ *(\d{1,9})\|", re.MULTILINE)


def first_number(text: str) -> int | None:
    """The number of the first line, if all are numbered in sequence."""
    numbers = [int(number) for number in LINE_NUMBER.findall(text)]
    count = text.strip().count("\n") + 1
    return numbers[0] if numbers and numbers == list(range(numbers[0], numbers[0] + count)) else None


def without_numbers(text: str, file: str) -> str:
    """The text without line numbers, if the file's own lines stand behind them. Data such as `1|Ann` stays."""
    numbered = [line for line in text.split("\n") if LINE_NUMBER.match(line)]
    if not numbered:
        return text
    known = set(file.split("\n")) - {""}
    copied = sum(LINE_NUMBER.sub("", line) in known for line in numbered)
    return LINE_NUMBER.sub("", text) if copied > sum(line in known for line in numbered) else text
