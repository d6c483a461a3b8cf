"""Turns the options of `longbench.py run` into prompts that fit the window."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from types import NoneType

from endprompt_tools.evaluation.arguments import length, some_of
from endprompt_tools.evaluation.datastore import DataStore
from endprompt_tools.evaluation.files import Row
from endprompt_tools.evaluation.generation import Job
from endprompt_tools.evaluation.longbench.data import PROMPTS, Data
from endprompt_tools.evaluation.longbench.suite import DATASETS, names
from endprompt_tools.evaluation.model import Model
from endprompt_tools.evaluation.process import InputError
from endprompt_tools.evaluation.runner import Plan, Series


def add_run_arguments(parser: ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--tasks", type=some_of(DATASETS), metavar="A,B,...", help="default: all")
    choice.add_argument("--english", action="store_true", help="leave out the five Chinese sets")
    parser.add_argument(
        "--max-length",
        type=length,
        metavar="N",
        help="tokens kept of a prompt; default: the window less the cap and the chat template",
    )


def fit_prompt(
    prompt: str, model: Model, wrap: Callable[[str], str], cap: int, max_length: int | None
) -> tuple[list[int], bool]:
    """The ids to send, and whether the prompt's middle was cut to make room for `cap` more."""
    room = model.window - cap
    tokens = model.encode(prompt)
    template_tokens = len(model.encode(wrap("x"))) - len(model.encode("x"))
    keep = min(len(tokens), max_length or room, room - template_tokens)
    text = prompt
    while keep >= min(2, len(tokens)):
        if keep < len(tokens):
            half = keep // 2
            text = model.decode(tokens[:half]) + model.decode(tokens[-half:])
        ids = model.encode(wrap(text))
        if len(ids) <= room:
            return ids, keep < len(tokens)
        # Decoding and encoding again can add tokens, as when the cut falls inside a character.
        keep = keep * room // len(ids)
    raise InputError(f"a window of {model.window} has no room for a prompt and {cap} new tokens")


def _prompt(template: str, record: Row) -> str:
    try:
        return template.format(context=record.get("context", str), input=record.get("input", str))
    except (LookupError, ValueError) as error:
        raise InputError(f"{PROMPTS.name}: cannot fill a template ({error!r})") from error


def _reference(record: Row) -> dict[str, object]:
    return {
        "answers": record.strings("answers"),
        "all_classes": record.get("all_classes", list, NoneType),
        "length": record.get("length", int),
    }


def _series(name: str, options: Namespace, model: Model, data: Data) -> Series:
    dataset = DATASETS[name]
    template, cap = data.prompts.get(name, str), data.caps.get(name, int)
    records = data.records(f"{name}_e" if options.e else name)[: options.samples]
    prompts = [_prompt(template, record) for record in records]
    references = [_reference(record) for record in records]
    wrap = model.wrap if dataset.takes_chat_template else str
    # Upstream stops on this one token, and not on longer tokens that hold a newline.
    stops = model.encode("\n", special_tokens=False)[-1:] if dataset.stops_at_newline else []

    def job(file: str, index: int) -> Job:
        ids, truncated = fit_prompt(prompts[index], model, wrap, cap, options.max_length)
        reference = references[index] | {"truncated": truncated}
        at_least = 1 if stops else 0
        return Job(file, index, reference, ids, cap, at_least, tuple(stops))

    return Series(f"{name}.jsonl", len(records), job)


def plan(options: Namespace, model: Model, store: DataStore) -> Plan:
    known = names(options.e)
    chosen = options.tasks or [n for n in known if not (options.english and DATASETS[n].chinese)]
    if absent := [name for name in chosen if name not in known]:
        raise InputError(f"LongBench-E has no {absent[0]}; choose from {', '.join(known)}")
    data = Data(store)
    series = [_series(name, options, model, data) for name in chosen]
    return Plan(series, {"longbench_e": options.e, "max_length": options.max_length})
