"""Runs a contender: endprompt through its command line, and a peer in a process of its own."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[3]
BINARY = ROOT / "build/bin/endprompt"


def run(*command: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, cwd=cwd)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stderr}")
    return result


def endprompt(*arguments: object) -> subprocess.CompletedProcess[str]:
    return run(BINARY, *arguments)


def seconds_of(*arguments: object) -> float:
    """Of the whole command, start-up included."""
    command = [*map(str, (BINARY, *arguments))]
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def run_peer(function: str, **arguments: Any) -> Any:
    encoded = json.dumps(arguments, default=str)
    output = run(
        sys.executable, "-m", "endprompt_tools.bench.peers", function, encoded, cwd=ROOT / "scripts"
    )
    return json.loads(output.stdout.splitlines()[-1])
