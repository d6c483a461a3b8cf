"""Generation through `endprompt generate`, one process per GPU."""

import json
import os
import shutil
import subprocess
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from endprompt_tools.evaluation.files import json_line
from endprompt_tools.evaluation.generation import Deliver, Job
from endprompt_tools.evaluation.process import STOP_SIGNALS, Failure, InputError, Stopped

_BUILT = Path(__file__).resolve().parents[3] / "build" / "bin" / "endprompt"


def find_endprompt(given: str | None) -> str:
    named = given or os.environ.get("ENDPROMPT")
    found = shutil.which(named) if named else shutil.which(_BUILT) or shutil.which("endprompt")
    if not found:
        raise InputError(
            f"{named or _BUILT}: no such program; run scripts/setup.sh, or pass --endprompt"
        )
    return str(found)


def window_of(model: Path) -> int:
    """The program alone works this out. The drivers' own release is asked, if it is built."""
    program = shutil.which(_BUILT) or find_endprompt(None)
    result = subprocess.run([program, "window", model], capture_output=True, text=True)
    if result.returncode != 0:
        raise InputError(result.stderr.strip().removeprefix("error: "))
    return int(json.loads(result.stdout)["window"])


def visible_gpus() -> list[str]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        result = subprocess.run(query, capture_output=True, text=True)
        return result.stdout.split() if result.returncode == 0 else []
    return (listed or "").replace(",", " ").split()


def _request(job: Job) -> bytes:
    return json_line(
        {
            "input_ids": job.input_ids,
            "max_new_tokens": job.max_new_tokens,
            "min_new_tokens": job.min_new_tokens,
            "stop_token_ids": job.stop_token_ids,
        }
    )


class LocalWorker:
    """One generator process, which loads the model once and answers in the order asked."""

    def __init__(self, command: list[str], gpu: str | None) -> None:
        self._process = subprocess.Popen(
            [*command, "--input", "-", "--output", "-"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}),
        )
        self._pending: deque[Job] = deque()

    def _feed(self, jobs: Iterator[Job], pipe: IO[bytes]) -> None:
        # A broken pipe means that the process ended, which `work` reports with its exit status.
        with suppress(BrokenPipeError), pipe:
            for job in jobs:
                self._pending.append(job)
                pipe.write(_request(job))
                pipe.flush()

    def work(self, jobs: Iterator[Job], deliver: Deliver) -> None:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        # The generator reads a batch ahead, so writing must not wait for its answers.
        feeder = threading.Thread(target=self._feed, args=(jobs, requests), daemon=True)
        feeder.start()
        with replies:
            for line in replies:
                if line.endswith(b"\n"):
                    deliver(self._pending.popleft(), json.loads(line)["text"])
        status = self._process.wait()
        feeder.join()
        if status == Stopped.exit_code or -status in STOP_SIGNALS:
            raise Stopped
        if status == InputError.exit_code:
            raise InputError("endprompt generate refused its input, for the reason above")
        if status or self._pending:
            raise Failure(
                f"endprompt generate ended early with status {status}; "
                "the finished samples are kept, and the same command resumes"
            )

    def abort(self) -> None:
        self._process.kill()
        self._process.wait()
