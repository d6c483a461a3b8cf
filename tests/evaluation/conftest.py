"""A byte-level model, a fake generator, a loopback server, and made-up benchmark data."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from tokenizers import Tokenizer, decoders, models, processors

from endprompt_tools.evaluation import driver
from endprompt_tools.evaluation.longbench.suite import DATASETS
from longbench import LONGBENCH
from ruler import RULER


def _write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def write_rows():
    return _write_rows


@pytest.fixture
def read_rows():
    return lambda path: [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def make_model(tmp_path):
    """Ids 0 to 255 are bytes, 256 is BOS and 257 is EOS. A chat template ends turns as told."""

    def make(name="model", window=4096, end_of_turn=None, **config):
        folder = tmp_path / name
        folder.mkdir(parents=True)
        vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
        tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
        tokenizer.add_special_tokens(["<s>", "</s>"])
        tokenizer.decoder = decoders.ByteFallback()
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 256)]
        )
        tokenizer.save(str(folder / "tokenizer.json"))
        names = {"bos_token": "<s>", "eos_token": "</s>"}
        if end_of_turn:
            names["chat_template"] = (
                "<s>{% for m in messages %}[{{ m.role }}]{{ m.content }}END{% endfor %}"
                "{% if add_generation_prompt %}[assistant]{% endif %}"
            ).replace("END", end_of_turn)
        names["tokenizer_class"] = "PreTrainedTokenizerFast"
        (folder / "tokenizer_config.json").write_text(json.dumps(names))
        config["max_position_embeddings"] = window
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return make


@pytest.fixture
def requests_seen(tmp_path, monkeypatch, read_rows):
    """Installs the fake generator. Calling it returns what that has been asked so far."""
    program, log = tmp_path / "endprompt", tmp_path / "requests.log"
    source = Path(__file__).with_name("fake_endprompt.py").read_text()
    program.write_text(f"#!{sys.executable} -S\n{source}")
    program.chmod(0o755)
    log.touch()
    monkeypatch.setenv("ENDPROMPT", str(program))
    monkeypatch.setenv("FAKE_LOG", str(log))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return lambda: read_rows(log)


def _command(benchmark, capsys):
    def call(*arguments):
        status = driver.main(benchmark, [str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        results = json.loads(out) if out and "--json" in arguments else None
        return SimpleNamespace(status=status, out=out, err=err, json=results)

    return call


@pytest.fixture
def ruler(capsys, requests_seen):
    return _command(RULER, capsys)


@pytest.fixture
def longbench(capsys, requests_seen):
    return _command(LONGBENCH, capsys)


@pytest.fixture
def serve():
    """Starts a server on which `reply(request)` gives (status, body), and returns its address."""
    servers = []

    def start(reply):
        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, body = reply(self)
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = respond

            def log_message(self, *arguments):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def ruler_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ruler_data")

    def paragraph(article, number):
        question = {"question": f"Who owns plot {article}-{number}?", "is_impossible": False}
        return {
            "context": f"Plot {article}-{number} belongs to owner{article}x{number}y."
            + " Wet." * 9,
            "qas": [
                question | {"answers": [], "is_impossible": True},
                question | {"answers": [{"text": f"owner{article}x{number}y"}, {"text": "nobody"}]},
            ],
        }

    def trip(number):
        towns = [[f"Town {number}-{i}", [f"Bus b{number}x{i}y", " stops here."]] for i in range(10)]
        return {"question": f"Which bus for {number}?", "answer": f"b{number}x3y", "context": towns}

    files = {
        "PaulGrahamEssays.json": {"text": "".join(f"Note n{i} ends here.\n\n" for i in range(300))},
        "squad.json": {
            "data": [{"paragraphs": [paragraph(a, n) for n in range(5)]} for a in range(100)]
        },
        "hotpotqa.json": [trip(number) for number in range(100)],
        "english_words.json": {str(i): f"entry{i}" for i in range(20_000)},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.fixture
def longbench_data(tmp_path):
    """Every set, with three records: short, 5,000 bytes of English, and as much of Chinese."""
    folder = tmp_path / "longbench_data"
    contexts = {100: "brief", 5000: f"HEAD{'-' * 5000}TAIL", 9000: "雨" * 1700}
    records = [
        {"context": text, "input": "why", "answers": ["7"], "all_classes": ["7"], "length": length}
        for length, text in contexts.items()
    ]
    for name in DATASETS:
        _write_rows(folder / "data" / f"{name}.jsonl", records)
        _write_rows(folder / "data" / f"{name}_e.jsonl", records[::-1])
    prompts = {name: f"{name}: {{context}} | {{input}} " for name in DATASETS}
    (folder / "dataset2prompt.json").write_text(json.dumps(prompts))
    (folder / "dataset2maxlen.json").write_text(json.dumps(dict.fromkeys(DATASETS, 8)))
    return folder
