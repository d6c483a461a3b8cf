"""The README's real run, line for line, on a real model that two cores can train."""

import json
import re
import shutil
import subprocess

import zstandard

from support.runs import PROSE, ROOT, read_lines, write_lines

# The shell finds these before the programs, to which they add what makes the run small.
OVERRIDES = """
set -e
hf() { command hf "$@" --help >/dev/null; }
endprompt() {
  case $1 in
  train | inspect) set -- "$@" --set model="$MODEL" --set data.sequence_length=96 \
    --set train.steps=1 --set train.batch_size=1 --set eval.enabled=false ;;
  eval) set -- "$@" --lengths 128 --depths 1 --samples 1 ;;
  esac
  command endprompt "$@"
}
scripts/ruler.py() {
  command scripts/ruler.py "$@" --tasks niah_single_1 --lengths 256 --samples 1
}
scripts/longbench.py() { command scripts/longbench.py "$@" --tasks qasper --data-dir longbench; }
"""


def lay_out_a_checkout(folder):
    for name in ("build", ".venv", "scripts"):
        (folder / name).symlink_to(ROOT / name)
    for name in ("slimpajama/chunk1", "books", "longbench"):
        (folder / name).mkdir(parents=True)
    rows = json.dumps({"text": PROSE[:20_000]}).encode()
    (folder / "slimpajama/chunk1/0.jsonl.zst").write_bytes(zstandard.compress(rows))
    (folder / "books/book.txt").write_text(PROSE[20_000:40_000])

    context = "The lighthouse is painted green. The boat is painted red."
    record = {"context": context, "input": "The lighthouse", "answers": ["green"], "length": 10}
    write_lines(folder / "longbench/qasper.jsonl", [record])
    tables = {"dataset2prompt": "{context} {input} is painted", "dataset2maxlen": 1}
    for name, value in tables.items():
        (folder / f"longbench/{name}.json").write_text(json.dumps({"qasper": value}))


def test_from_a_dry_run_to_ruler_and_longbench(smollm2, tmp_path, monkeypatch):
    lay_out_a_checkout(tmp_path)
    (real_run,) = re.findall(r"```sh\n(export PATH.*?)```", (ROOT / "README.md").read_text(), re.S)
    manual = (ROOT / "docs/benchmarks.md").read_text()
    (longbench,) = re.findall(r"^scripts/longbench.py run runs/.*", manual, re.M)
    monkeypatch.setenv("MODEL", str(smollm2))
    script = OVERRIDES + real_run + longbench
    result = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    def read(name):
        return json.loads((tmp_path / name).read_text())

    assert "8192 -> 65536" in result.stdout
    assert "positions 65525..65535, weight 0.1" in result.stdout
    assert read("llama3-64k/config.json")["rope_scaling"]["factor"] == 8
    assert read("report/eval.json")["retrieval"][0]["length"] == 128
    assert read("ruler/results.json")["cells"]["niah_single_1"]["256"]["samples"] == 1
    assert read_lines((tmp_path / "ruler/256/niah_single_1.jsonl").read_text())[0]["pred"].strip()
    measured = read("runs/longbench/results.json")
    assert measured["run"]["model"].endswith("runs/llama3_64k/checkpoints/step-00000001")
    assert read_lines((tmp_path / "runs/longbench/qasper.jsonl").read_text())[0]["pred"].strip()
    for large in ("runs", "llama3-64k"):
        shutil.rmtree(tmp_path / large)
