"""Turns the options of `ruler.py run` into samples: drawn here, or read from NVIDIA's files."""

from argparse import ArgumentParser, Namespace
from functools import lru_cache
from pathlib import Path
from types import NoneType

from tqdm import tqdm

from endprompt_tools.evaluation.arguments import length_label, lengths, some_of
from endprompt_tools.evaluation.datastore import DataStore
from endprompt_tools.evaluation.files import Row, parse_rows, read_rows
from endprompt_tools.evaluation.generation import Job
from endprompt_tools.evaluation.model import Model
from endprompt_tools.evaluation.process import InputError
from endprompt_tools.evaluation.ruler.layout import index_files
from endprompt_tools.evaluation.ruler.materials import Materials
from endprompt_tools.evaluation.ruler.sizing import Sampler
from endprompt_tools.evaluation.ruler.suite import PAPER_LENGTHS, PAPER_SAMPLES, TASKS
from endprompt_tools.evaluation.ruler.task import Setting
from endprompt_tools.evaluation.runner import Plan, Series

# NVIDIA's count leaves out BOS, so its samples can overrun a window of their own length. That much
# comes off the generation cap; far more means that they were made for another tokenizer.
_LARGEST_OVERRUN = 4

_rows_of_current_file = lru_cache(maxsize=1)(read_rows)


def add_run_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--tasks", type=some_of(TASKS), metavar="A,B,...", help="default: all 13")
    parser.add_argument(
        "--lengths",
        type=lengths,
        metavar="4k,8k,...",
        help="default: 4k to 64k, doubling; with --quick, those of them that fit the window",
    )
    parser.add_argument("--seed", type=int, default=42, metavar="N", help="default: 42")
    parser.add_argument(
        "--samples-dir", type=Path, metavar="DIR", help="use samples from NVIDIA's generator"
    )


def _file(length: int, name: str) -> str:
    return f"{length}/{name}.jsonl"


def _drawn_series(name: str, setting: Setting, count: int) -> Series:
    task = TASKS[name]
    available = task.available(setting.materials)
    if available is not None and available < count:
        raise InputError(f"{name} has {available} questions, not {count}; lower --samples")
    sampler = Sampler(name, task, setting)
    sampler.sample(0)  # A length that is too short should fail before the model loads.

    def job(file: str, index: int) -> Job:
        sample, ids = sampler.sample(index)
        reference = {"outputs": sample.answers, "length": len(ids) + task.max_new_tokens}
        return Job(file, index, reference, ids, task.max_new_tokens)

    return Series(_file(setting.length, name), count, job)


def _drawn(options: Namespace, model: Model, store: DataStore) -> Plan:
    fitting = [length for length in PAPER_LENGTHS if length <= model.window] or [model.window]
    chosen = options.lengths or (fitting if options.quick else PAPER_LENGTHS)
    if chosen[-1] > model.window:
        raise InputError(
            f"the length {length_label(chosen[-1])} is beyond the model's window of "
            f"{model.window}; pass --lengths {','.join(map(length_label, fitting)).lower()}"
        )
    materials = Materials(store)
    settings = [Setting(materials, n, options.seed, model.wrap, model.encode) for n in chosen]
    cells = [(name, setting) for setting in settings for name in options.tasks or TASKS]
    series = [
        _drawn_series(name, setting, options.samples or PAPER_SAMPLES)
        for name, setting in tqdm(cells, desc="sizing haystacks", leave=False, disable=None)
    ]
    return Plan(series, {"samples_from": "ruler.py", "seed": options.seed})


def _given_job(row: Row, name: str, model: Model, file: str, index: int) -> Job:
    # The older schema has the answer prefix at the end of "input".
    ids = model.encode(row.get("input", str) + (row.get("answer_prefix", str, NoneType) or ""))
    cap = TASKS[name].max_new_tokens
    overrun = max(0, len(ids) + cap - model.window)
    if overrun > _LARGEST_OVERRUN:
        raise InputError(
            f"{row.origin}: {len(ids)} tokens and {cap} to generate exceed the window of "
            f"{model.window}; make the samples with this model's tokenizer, or lower --lengths"
        )
    reference = {"outputs": row.strings("outputs"), "length": len(ids) + cap - overrun}
    return Job(file, index, reference, ids, cap - overrun)


def _given_series(
    path: Path, length: int, name: str, limit: int | None, model: Model, store: DataStore
) -> Series:
    content = path.read_bytes()
    store.record(_file(length, name), content)
    rows = parse_rows(content, path)[:limit]
    if not rows:
        raise InputError(f"{path} holds no samples")
    for row in rows:
        row.get("input", str)
        row.strings("outputs")
    _given_job(rows[0], name, model, "", 0)  # Samples far too long fail before the model loads.

    def job(file: str, index: int) -> Job:
        # The line is the key: for the needle tasks, NVIDIA's "index" is not unique.
        return _given_job(_rows_of_current_file(path)[index], name, model, file, index)

    return Series(_file(length, name), len(rows), job)


def _given(options: Namespace, model: Model, store: DataStore) -> Plan:
    root: Path = options.samples_dir
    if options.chat_template == "on":
        raise InputError("--chat-template on: NVIDIA's samples already hold their template")
    model.is_chat = False
    files = [
        (path.parent.name if path.stem == "validation" else path.stem, path)
        for path in root.rglob("*.jsonl")
        if "pred" not in path.relative_to(root).parts
    ]
    found = index_files(root, files)
    if not found:
        raise InputError(f"--samples-dir {root} has no TASK/validation.jsonl or TASK.jsonl")
    chosen = {
        (length, name): path
        for (length, name), path in found.items()
        if length in (options.lengths or [length]) and name in (options.tasks or [name])
    }
    present = {part for key in chosen for part in key}
    for wanted in (*(options.lengths or ()), *(options.tasks or ())):
        if wanted not in present:
            raise InputError(f"--samples-dir {root} has no samples for {wanted}")
    series = [
        _given_series(path, length, name, options.samples, model, store)
        for (length, name), path in chosen.items()
    ]
    return Plan(series, {"samples_from": "--samples-dir"})


def plan(options: Namespace, model: Model, store: DataStore) -> Plan:
    return (_given if options.samples_dir else _drawn)(options, model, store)
