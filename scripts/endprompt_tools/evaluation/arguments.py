"""Command-line value types, and a parser whose errors are one line."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Collection
from typing import NoReturn

from endprompt_tools.evaluation.process import InputError


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"expected a positive whole number, found {text!r}")
    return int(text)


def length(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d*)(k?)", text.lower())
    if not match:
        raise ArgumentTypeError(f"expected a length such as 4096 or 4k, found {text!r}")
    return int(match[1]) * (1024 if match[2] else 1)


def length_label(tokens: int) -> str:
    return str(tokens) if tokens % 1024 else f"{tokens // 1024}K"


def words(text: str) -> list[str]:
    if not (items := text.replace(",", " ").split()):
        raise ArgumentTypeError("expected a comma-separated list, found nothing")
    return list(dict.fromkeys(items))


def lengths(text: str) -> list[int]:
    return sorted({length(item) for item in words(text)})


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in words(text):
            if name not in known:
                raise ArgumentTypeError(f"unknown name {name!r}; choose from {', '.join(known)}")
        return words(text)

    return parse
