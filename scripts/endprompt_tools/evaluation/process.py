"""How a driver talks to its caller: log lines, signals and exit codes."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Failure(Exception):
    """A failure that one line explains."""

    exit_code = 1


class InputError(Failure):
    """The user's arguments or files are at fault."""

    exit_code = 2


class Stopped(Failure):
    """A signal ended a run that the same command resumes."""

    exit_code = 75

    def __init__(self) -> None:
        super().__init__("stopped by a signal; run the same command again to resume")


def log(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def exit_code_of(command: Callable[[], None]) -> int:
    """Runs `command`, in which SIGTERM acts as Ctrl-C does, and reports how it ended."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    failure: Failure
    try:
        command()
        return 0
    except Failure as error:
        failure = error
    except KeyboardInterrupt:
        failure = Failure("interrupted")
    except (FileNotFoundError, FileExistsError, NotADirectoryError, PermissionError) as error:
        failure = InputError(str(error))
    except OSError as error:
        failure = Failure(str(error))
    finally:
        signal.signal(signal.SIGTERM, previous)
    log(f"{Path(sys.argv[0]).name}: {failure}")
    return failure.exit_code
