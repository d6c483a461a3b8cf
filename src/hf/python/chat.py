"""Turns rows of chats into tokens, with the model's own template and tokenizer."""

import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache, cached_property
from itertools import chain, pairwise, takewhile
from operator import eq
from typing import Any

# Without torch, transformers loads in a fraction of the time.
sys.modules["torch"] = None  # type: ignore[assignment]
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

from jinja2 import TemplateError
from tokenizers import Tokenizer
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

Row = dict[str, Any]
Span = tuple[int, int]

ROLES = {"human": "user", "observation": "tool", "function_response": "tool"}
ROLES |= dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "model", "function_call"), "assistant")
RARE_ROLES = ("tool", "ipython", "developer")
# src/data/examples.cpp lists these too, for the readers of tables.
TURNS = ("messages", "conversations", "conversation")
QUESTIONS = ("instruction", "prompt", "question", "query", "input", "context")
ANSWERS = ("output", "completion", "response", "answer")
SYSTEMS = ("system", "system_prompt")
MEDIA = ("image", "images", "audios", "videos")

# Unicode sets both aside for a program's own use.
BREAK, ANSWER = "\ufdd0", "\ufdd1"


def text_of(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        content = content and [part.get("text") for part in content]
        content = "".join(content) if all(isinstance(x, str) for x in content) else None
    if not isinstance(content, str):
        raise ValueError("a turn holds something other than text")
    return content


def message_of(turn: Any) -> Row:
    if not isinstance(turn, dict):
        raise ValueError("a turn should have a role and a content, or a from and a value")
    message = {key: value for key, value in turn.items() if value is not None}  # As tables pad.
    role = message.pop("from", None) or message.get("role")
    content = text_of(message.pop("value", None) or message.get("content", ""))
    if role not in {*ROLES, *ROLES.values(), *RARE_ROLES, "system"}:
        raise ValueError(f"a turn has the role {role!r}")
    if role == "function_call":
        calls, content = json.loads(content), ""
        calls = calls if isinstance(calls, list) else [calls]
        message["tool_calls"] = [{"type": "function", "function": call} for call in calls]
    if not content and not message.keys() & {"content", "tool_calls"} and "value" not in turn:
        raise ValueError("a turn has no content")
    return message | {"role": ROLES.get(role, role), "content": content}


def messages_of(row: Row) -> list[Row]:
    """Every part of the conversation that the row has."""
    if media := [key for key in MEDIA if row.get(key)]:
        raise ValueError(f'"{media[0]}" is not text')

    def texts(keys: tuple[str, ...]) -> list[str]:
        values = [row[key] for key in keys if row.get(key) and not isinstance(row[key], list)]
        return list(dict.fromkeys(map(text_of, values)))

    def turns(keys: tuple[str, ...]) -> list[Row]:
        lists = [row[key] for key in keys if isinstance(row.get(key), list)]
        return [message_of(turn) for each in lists for turn in each]

    def said(role: str, text: str) -> list[Row]:
        return [{"role": role, "content": text}] if text else []

    question, answers = texts(QUESTIONS), texts(ANSWERS)
    if len(answers) > 1 or sum(bool(row.get(key)) for key in TURNS) > 1:
        raise ValueError("it has two answers, or two conversations")
    if messages := turns(TURNS):
        # Data sets often repeat a turn beside the conversation.
        others = [*question, *answers, *(x["content"] for x in turns(QUESTIONS + ANSWERS))]
        if not all(any(text in x["content"] for x in messages) for text in others):
            raise ValueError("it has a prompt or an answer that is not among its turns")
    else:
        messages = turns(QUESTIONS) + said("user", "\n".join(question))
        messages += turns(ANSWERS) + said("assistant", "".join(answers))
    earlier = []
    for each in row.get("history") or []:
        if isinstance(each, dict):
            earlier.append(message_of(each))
        else:
            asked, answered = each
            earlier += said("user", text_of(asked)) + said("assistant", text_of(answered))
    system = said("system", "\n".join(texts(SYSTEMS)))
    return ([] if system == messages[:1] else system) + earlier + messages


class Template:
    def __init__(self, folder: str, date: str) -> None:
        # Mistral's own tokenizer, which transformers prefers if it is installed, has no template.
        self.tokenizer = AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False, mistral_format=False
        )
        self.backend = self.tokenizer.backend_tokenizer
        self.backend.no_truncation()
        self.backend.no_padding()
        self.variables = dict(self.tokenizer.special_tokens_map)
        if date:
            self.variables["strftime_now"] = datetime.fromisoformat(date).strftime
        added = self.backend.get_added_tokens_decoder().values()
        spellings = sorted((x.content for x in added if x.special), key=len, reverse=True)
        self.special = re.compile("|".join(map(re.escape, spellings)) or "(?!)")
        self.end_of_turn = re.compile(rf"\s*(?:{self.special.pattern})|")
        asked = [{"role": "user", "content": "?"}]
        plain, prompted = (self.render(asked, {}, prompt)[0] for prompt in (False, True))
        self.header = prompted.removeprefix(plain) if prompted.startswith(plain) else ""

    @cached_property
    def mending(self) -> Any:
        """The tokenizer, but one that drops each BREAK once it has looked for special tokens."""
        spec = json.loads(self.backend.to_str())
        for token in spec["added_tokens"]:
            token["normalized"] &= not token["special"]
        steps = [{"type": "Replace", "pattern": {"String": BREAK}, "content": ""}]
        steps += [spec["normalizer"]] if spec["normalizer"] else []
        spec["normalizer"] = {"type": "Sequence", "normalizers": steps}
        return Tokenizer.from_str(json.dumps(spec))

    def render(self, messages: list[Row], row: Row, prompt: bool) -> tuple[str, list[Span] | None]:
        """The text, and the assistant's spans if the template marks them."""
        tools = row.get("tools") or None
        tools = (json.loads(tools) or None) if isinstance(tools, str) else tools
        source = self.tokenizer.get_chat_template(None, tools)
        parts = {"tools": tools, "tool_calls": any(x.get("tool_calls") for x in messages)}
        if lost := [name for name, part in parts.items() if part and name not in source]:
            raise ValueError(f"the model's chat template has no place for {lost[0]}")
        marked = "endgeneration" in source
        (text,), spans = render_jinja_template(
            [messages],
            tools=tools,
            chat_template=source,
            return_assistant_tokens_mask=marked,
            add_generation_prompt=prompt,
            **self.variables | (row.get("chat_template_kwargs") or {}),
        )
        return text, spans[0] if marked else None

    def without_answers(self, messages: list[Row], row: Row) -> str:
        """The text with ANSWER in place of what the assistant says."""
        blank = {"role": "assistant", "content": ANSWER}

        def text_for(turns: list[Row]) -> str:
            return self.render(turns, row, prompt=False)[0]

        with suppress(TemplateError):
            return text_for([blank if x["role"] == "assistant" else x for x in messages])
        # Mistral's templates want the two roles by turns, and count no call as one. So a call is
        # found as what goes when it is left out.
        turns = [x if x["role"] != "assistant" or x.get("tool_calls") else blank for x in messages]
        text = text_for(turns)
        turns += [] if turns[-1] is blank else [blank]  # The last turn is treated differently.
        whole = text_for(turns)
        for index in reversed([i for i, x in enumerate(turns) if x.get("tool_calls")]):
            rest = text_for(turns[:index] + turns[index + 1 :])
            after = sum(takewhile(bool, map(eq, reversed(whole), reversed(rest))))
            begin, end = len(rest) - after, len(whole) - after
            if whole[:begin] != rest[:begin]:
                raise ValueError("the assistant's calls cannot be told in the template's text")
            closing = self.special.findall(whole, begin, end)[-1:]
            text = text[:begin] + "".join([ANSWER, *closing]) + text[end:]
        return text

    def find_answers(self, text: str, messages: list[Row], row: Row) -> list[Span]:
        """An answer is what lies between the stretches that stay when all answers are replaced.

        Rendering each prefix would not do: many templates treat the last turn differently.
        """
        first, *between = self.without_answers(messages, row).split(ANSWER)
        stretches = [first, *(self.end_of_turn.sub("", each, count=1) for each in between)]
        spans, end = [], 0
        for index, stretch in enumerate(stretches):
            last = index == len(between)
            if not last and self.header and self.header in stretch:
                stretch = stretch[: stretch.rindex(self.header)] + self.header
            if stretch not in text[end:]:  # A space before an answer, and none before a call.
                stretch = stretch.rstrip()
            at = text.rfind(stretch, end) if last else text.find(stretch, end)
            if at < 0:
                raise ValueError("the assistant's turns cannot be told in the template's text")
            spans.append((end, at))
            end = at + len(stretch)
        return spans[1:]

    def lay_out(self, row: Row, prompt: bool) -> tuple[str, list[Span]]:
        messages = messages_of(row)
        for message in messages:
            if message["role"] != "assistant":
                content = message["content"]
                message["content"] = self.special.sub(lambda x: x[0][0] + BREAK + x[0][1:], content)
        answers = [x for x in messages if x["role"] == "assistant"]
        if not messages or not (prompt or answers):
            return "", []
        text, spans = self.render(messages, row, prompt)
        # Many templates pass over a role that they do not know.
        for message in messages:
            content = message["content"].strip()
            forms = (content, json.dumps(content, ensure_ascii=False)[1:-1])
            if message["role"] in RARE_ROLES and not any(form in text for form in forms):
                raise ValueError(f"the model's chat template has no place for {message['role']}")
        if prompt:
            return text, []
        spans = self.find_answers(text, messages, row) if spans is None else spans
        wanted = [x.get("weight") != 0 and x.get("train") is not False for x in answers]
        if all(wanted):
            return text, spans
        return text, [span for span, kept in zip(spans, wanted, strict=True) if kept]


template_of = cache(Template)


def token_span(encoding: Any, begin: int, end: int) -> Span:
    """Some characters, such as stripped spaces, belong to no token."""

    def first_token(characters: range) -> int | None:
        tokens = map(encoding.char_to_token, characters)
        return next((token for token in tokens if token is not None), None)

    first, last = first_token(range(begin, end)), first_token(range(end - 1, begin - 1, -1))
    return (0, 0) if first is None or last is None else (first, last + 1)


def for_each(rows: list[str], work: Callable[[Row], Any]) -> list[Any]:
    """The results end at the first row that is refused, with the reason."""
    results = []
    for row in rows:
        try:
            results.append(work(json.loads(row.lstrip("\ufeff"))))
        except Exception as error:  # A template may raise anything.
            return [{}] * len(results) + [{"refused": str(error).partition("\n")[0]}]
    return results


def stretches(folder: str, date: str, rows: list[str]) -> list[Any]:
    template = template_of(folder, date)

    def cut(row: Row) -> list[str]:
        text, spans = template.lay_out(row, prompt=False)
        cuts = [0, *chain(*spans), len(text)]
        return [] if BREAK in text else [text[begin:end] for begin, end in pairwise(cuts)]

    return for_each(rows, cut)


def encode(folder: str, date: str, rows: list[str], prompt: bool) -> list[Row]:
    """Each row's tokens and the spans of its answers."""
    template = template_of(folder, date)
    laid_out = for_each(rows, lambda row: template.lay_out(row, prompt))
    if "refused" in laid_out[-1]:
        return laid_out
    texts = [text for text, _ in laid_out]
    encodings = template.backend.encode_batch(texts, add_special_tokens=False)
    results = []
    for (text, spans), encoding in zip(laid_out, encodings, strict=True):
        if BREAK in text:
            encoding = template.mending.encode(text, add_special_tokens=False)
        results.append({"ids": encoding.ids, "answers": [token_span(encoding, *x) for x in spans]})
    return results
