"""The contests in reading and tokenizing data. Sizes are in MB."""

import json
import shutil
import sysconfig
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

from endprompt_tools.bench.contests import Bench, Contest, Figures
from endprompt_tools.bench.processes import BINARY, run, run_peer, seconds_of

FORMATS = ("jsonl", "csv", "parquet", "arrow")
CHAT_TEMPLATE = (
    "{% for turn in messages %}<s>{{ turn.role }}\n{{ turn.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)


def _documents(text: str) -> Iterator[object]:
    yield {"text": text[:50_000]}


def _chats(text: str) -> Iterator[object]:
    """Two questions of 200 characters, each with an answer of 600."""
    turns = [("user", 0, 200), ("assistant", 200, 800)]
    turns += [(role, begin + 800, end + 800) for role, begin, end in turns]
    for at in range(0, len(text) - 1600, 1600):
        said = [{"role": role, "content": text[at + a : at + b].strip()} for role, a, b in turns]
        yield {"messages": said}


def _rows(bench: Bench, megabytes: int, rows_of: Callable[[str], Iterator[object]]) -> Path:
    """Python's own modules. They repeat only past what the standard library holds."""
    paths = cycle(sorted(Path(sysconfig.get_path("stdlib")).glob("**/*.py")))
    file = bench.scratch / "rows.jsonl"
    with file.open("w") as out:
        while out.tell() < megabytes * 1e6:
            for row in rows_of(next(paths).read_text("utf-8", "replace")):
                print(json.dumps(row), file=out)
    return file


def _cached(bench: Bench, rows: Path, *settings: str) -> Figures:
    """Builds the whole token cache."""
    cache = bench.scratch / "cache"
    shutil.rmtree(cache, ignore_errors=True)
    command = [BINARY, "inspect", "--model", bench.model, "--data", rows, "--out", cache / "run"]
    command += [f"--set={x}" for x in (f"data.cache_dir={cache}", "train.epochs=1", *settings)]
    seconds, kibibytes = run("/usr/bin/time", "-f", "%e %M", *command).stderr.split()[-2:]
    return {"seconds": float(seconds), "peak GiB": int(kibibytes) / 2**20}


def tokenize(bench: Bench, megabytes: int) -> Contest:
    rows = _rows(bench, megabytes, _documents)

    def ours() -> Figures:
        seconds = seconds_of("tokenize", bench.model, "--input", rows)
        return {"MB/s": rows.stat().st_size / 1e6 / seconds}

    theirs = partial(run_peer, "tokenize", model=bench.model, rows=rows)
    return {"endprompt": ours, "tokenizers": theirs}


def corpus(bench: Bench, form: str, peers: bool, megabytes: int) -> Contest:
    rows = Path(run_peer("convert", rows=_rows(bench, megabytes, _documents), form=form))
    theirs = partial(run_peer, "prepare", model=bench.model, rows=rows, forks=False)
    contest: Contest = {"endprompt": partial(_cached, bench, rows, "context.target_length=4x")}
    return contest | ({"datasets.map": theirs} if peers else {})


def chats(bench: Bench, megabytes: int) -> Contest:
    (bench.model / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    rows = _rows(bench, megabytes, _chats)
    theirs = partial(run_peer, "prepare", model=bench.model, rows=rows)

    def with_imports() -> Figures:
        start = time.perf_counter()
        figures: Figures = theirs(forks=True)
        return figures | {"seconds": time.perf_counter() - start}

    return {
        "endprompt": partial(
            _cached, bench, rows, "context.method=sft", "context.target_length=1x"
        ),
        "datasets.map": partial(theirs, forks=False),
        "datasets.map, on every core": partial(theirs, forks=True),
        "the same, with its imports": with_imports,
    }
