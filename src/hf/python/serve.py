"""Answers a PythonModule. The first line is the module's source, and each later one is a call."""

import json
import os
import re
import signal
import sys
from typing import Any

SECRET = re.compile(r"Bearer .*|hf_[A-Za-z0-9]{16,}|(?<=//)[^/ ]*(?=@)")


def describe(error: Exception) -> str:
    cause = SECRET.sub("***", str(error).strip()).partition("\n")[0]
    if token := os.environ.get("HF_TOKEN", "").strip():
        cause = cause.replace(token, "***")
    return f"{type(error).__name__}: {cause}"


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no traceback.
    source = json.loads(sys.stdin.buffer.readline())
    module: dict[str, Any] = {}
    with open(sys.stdin.fileno(), "w", closefd=False) as replies:
        for line in sys.stdin.buffer:
            call = json.loads(line)
            try:
                if call["function"] not in module:
                    exec(source, module)
                reply = {"result": module[call["function"]](**call["arguments"])}
            except Exception as error:
                reply = {"error": describe(error)}
            print(json.dumps(reply, separators=(",", ":")), file=replies, flush=True)


if __name__ == "__main__":
    main()
