"""The options that choose where generation runs."""

from argparse import ArgumentParser, Namespace

from endprompt_tools.evaluation.arguments import positive, words
from endprompt_tools.evaluation.generation import Worker
from endprompt_tools.evaluation.local import LocalWorker, find_endprompt, visible_gpus
from endprompt_tools.evaluation.model import Model
from endprompt_tools.evaluation.server import ServerWorker, completions_url


def add_backend_arguments(parser: ArgumentParser) -> None:
    local = parser.add_argument_group("generating with endprompt")
    local.add_argument("--endprompt", metavar="PATH", help="default: $ENDPROMPT, build/bin, $PATH")
    local.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    local.add_argument("--precision", choices=("auto", "fp32", "bf16"), default="auto")
    local.add_argument("--batch-size", type=positive, metavar="N", help="prompts per batch")
    local.add_argument(
        "--gpus", type=words, metavar="0,1,...", help="default: all that are visible"
    )
    server = parser.add_argument_group("generating with an OpenAI-compatible server")
    server.add_argument("--url", help="as in http://localhost:8000/v1; key: $OPENAI_API_KEY")
    server.add_argument("--served-model", metavar="NAME", help="default: MODEL")
    server.add_argument(
        "--concurrency", type=positive, default=16, metavar="N", help="open requests (default: 16)"
    )


class Backend:
    """Checks its options at once, but starts nothing until there is work."""

    def __init__(self, options: Namespace) -> None:
        self._options = options
        self._target = (
            completions_url(options.url) if options.url else find_endprompt(options.endprompt)
        )
        self._served_model: str = options.served_model or options.model

    @property
    def settings(self) -> dict[str, str]:
        """What can change a prediction. Addresses and GPU counts may differ on resuming."""
        if self._options.url:
            return {"backend": "server", "served_model": self._served_model}
        return {"backend": "endprompt", "precision": self._options.precision}

    def start(self, model: Model) -> list[Worker]:
        options = self._options
        if options.url:
            connections = range(options.concurrency)
            return [ServerWorker(self._target, self._served_model) for _ in connections]
        command = [self._target, "generate", model.location, "--window", str(model.window)]
        command += ["--device", options.device, "--precision", options.precision]
        if options.batch_size:
            command += ["--batch-size", str(options.batch_size)]
        gpus = [] if options.device == "cpu" else options.gpus or visible_gpus()
        return [LocalWorker(command, gpu) for gpu in gpus] or [LocalWorker(command, None)]
