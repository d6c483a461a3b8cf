"""The model under test, as far as prompts depend on it: tokenizer, window and chat template."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

from endprompt_tools.evaluation.datastore import sha256
from endprompt_tools.evaluation.files import read_json
from endprompt_tools.evaluation.local import window_of
from endprompt_tools.evaluation.process import InputError

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_PROMPT_FILES = ["*.json", "*.jinja", "tokenizer.model"]
_TAIL_BYTES = 1 << 20
_SAMPLES, _SAMPLE_BYTES = 4096, 512


def is_checkpoint(folder: Path) -> bool:
    return (folder / "manifest.xxh3").is_file()


def local_folder(name: str) -> Path | None:
    """The Hugging Face folder or the checkpoint that `name` stands for, or None for a hub id."""
    path = Path(name)
    if not path.exists() and _HUB_ID.fullmatch(name):
        return None
    # A run folder's own config.json describes the training, so it must not be taken for a model's.
    if (path / "checkpoints").is_dir():
        path = max(path.glob(f"checkpoints/step-{'[0-9]' * 8}"), default=path / "checkpoints")
    if is_checkpoint(path) or (path / "config.json").is_file():
        return path.resolve()
    raise InputError(f"{name}: not a model folder, a run folder with a checkpoint, or a hub id")


def _hub_snapshot(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=_PROMPT_FILES))
    except Exception as error:  # The hub's errors share no base class.
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name}: no such folder, and not found on the hub ({reason})") from error


def _revision(folder: Path) -> str:
    """Tells models apart without reading gigabytes."""
    if is_checkpoint(folder):  # Its manifest holds every file's checksum.
        return (folder / "manifest.xxh3").read_text()
    digest = hashlib.sha256((folder / "config.json").read_bytes())
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            digest.update(file.read())
    return digest.hexdigest()


def _sampled_weights(folder: Path) -> str:
    """Covers what `_revision` cannot: LoRA leaves most tensors, and so most tails, as they were."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        size = path.stat().st_size
        with path.open("rb", buffering=0) as file:
            for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                digest.update(os.pread(file.fileno(), _SAMPLE_BYTES, offset))
    return digest.hexdigest()


def _load_tokenizer(folder: Path) -> Any:
    # Importing transformers takes seconds, which scoring should not pay.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    from transformers import AutoTokenizer

    if not any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer.model")):
        raise InputError(f"{folder}: no tokenizer.json or tokenizer.model")
    try:
        # Mistral's own tokenizer, which transformers prefers if it is installed, has no template.
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False, mistral_format=False)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{folder}: cannot load the tokenizer ({reason})") from error


class Model:
    def __init__(self, name: str, chat_template: str = "auto", window: int | None = None) -> None:
        local = local_folder(name)
        folder = local or _hub_snapshot(name)
        self._folder = folder / "model" if is_checkpoint(folder) else folder
        self._tokenizer = _load_tokenizer(self._folder)
        self.name = name
        # A run folder is pinned to one checkpoint, since training may add another meanwhile.
        self.location = str(local or name)
        self.revision = _revision(local) if local else folder.name
        self.weights = _sampled_weights(local) if local else self.revision
        self.window = window or window_of(folder)
        if chat_template == "on" and not self._tokenizer.chat_template:
            raise InputError(f"--chat-template on: {name} has no chat template")
        self.is_chat = self._ends_its_turns() if chat_template == "auto" else chat_template == "on"

    def _ends_its_turns(self) -> bool:
        """Whether an EOS token closes the template's turns.

        Having a template proves nothing: Qwen's base models ship one, but never learned to stop
        where it ends a turn.
        """
        if not self._tokenizer.chat_template:
            return False
        stops = {self._tokenizer.eos_token_id}
        if (path := self._folder / "generation_config.json").is_file():
            listed = read_json(path).get("eos_token_id")
            stops.update(listed if isinstance(listed, list) else [listed])
        turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "!"}]
        text = self._tokenizer.apply_chat_template(turns, tokenize=False)
        return not stops.isdisjoint(self.encode(text.rpartition("!")[2], special_tokens=False))

    @property
    def template_digest(self) -> str | None:
        return sha256(self._tokenizer.get_chat_template().encode()) if self.is_chat else None

    def wrap(self, prompt: str) -> str:
        """The prompt as a user's turn, or unchanged for a base model."""
        if not self.is_chat:
            return prompt
        turn = [{"role": "user", "content": prompt}]
        return str(
            self._tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        )

    def encode(self, text: str, special_tokens: bool = True) -> list[int]:
        """Token ids, with the model's BOS unless a chat template has already written it."""
        bos = self._tokenizer.bos_token
        add = special_tokens and not (bos and text.startswith(bos))
        return list(self._tokenizer.encode(text, add_special_tokens=add, verbose=False))

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=True))
