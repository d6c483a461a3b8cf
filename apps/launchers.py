"""The commands of the wheel. Each replaces this process, so signals and exit codes pass through."""

import os
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent
PROGRAM = PACKAGE / "bin/endprompt"


def _become(*command: str | Path) -> None:
    defaults = {"ENDPROMPT": str(PROGRAM), "ENDPROMPT_PYTHON": sys.executable}
    os.execve(command[0], (*command, *sys.argv[1:]), {**defaults, **os.environ})


def _driver(name: str) -> None:
    _become(sys.executable, "-X", "utf8", PACKAGE / f"{name}.py")


def endprompt() -> None:
    _become(PROGRAM)


def ruler() -> None:
    _driver("ruler")


def longbench() -> None:
    _driver("longbench")


def short_tasks() -> None:
    _driver("short_tasks")
