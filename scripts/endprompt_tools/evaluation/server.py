"""Generation through an OpenAI-compatible completions endpoint, such as vLLM's."""

import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from endprompt_tools.evaluation.generation import Deliver, Job
from endprompt_tools.evaluation.process import Failure, InputError

_KEY_VARIABLE = "OPENAI_API_KEY"
# To connect, then to answer: a long prompt may queue behind many others.
_TIMEOUT_SECONDS = (10, 1800)
_RETRY = Retry(
    total=5,
    backoff_factor=0.5,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=None,  # A greedy completion is safe to ask for twice.
    raise_on_status=False,
)
# vLLM takes what a request leaves out from the model's generation_config.json. Qwen's has a
# repetition penalty, which changes even a greedy answer, and most of all one that must copy.
_GREEDY: dict[str, Any] = {
    "temperature": 0,
    "top_p": 1,
    "top_k": -1,  # SGLang refuses 0.
    "min_p": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "n": 1,
    "ignore_eos": False,
    "skip_special_tokens": True,
    "watermarking": False,
}


def completions_url(base: str) -> str:
    """The endpoint for a server's root, its /v1, or the endpoint itself."""
    url = urlsplit(base)
    if url.username or url.password or url.query:
        # The URL is logged and recorded, so it must hold no secret.
        raise InputError(f"--url must hold no credentials or query; set ${_KEY_VARIABLE} instead")
    if url.scheme not in ("http", "https") or not url.hostname:
        raise InputError("--url should look like http://localhost:8000/v1")
    path = url.path.rstrip("/").removesuffix("/completions") or "/v1"
    return f"{url.scheme}://{url.netloc}{path}/completions"


class ServerWorker:
    """One connection, with one request in flight."""

    def __init__(self, url: str, served_model: str) -> None:
        self._url = url
        self._served_model = served_model
        self._key = os.environ.get(_KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"${_KEY_VARIABLE} holds characters that a header cannot")
        self._session = requests.Session()
        self._session.mount(url, HTTPAdapter(max_retries=_RETRY))
        if self._key:
            self._session.headers["Authorization"] = f"Bearer {self._key}"

    def _body(self, job: Job) -> dict[str, Any]:
        return _GREEDY | {
            "model": self._served_model,
            "prompt": job.input_ids,  # Given text, the server would add a BOS of its own.
            "max_tokens": job.max_new_tokens,
            "min_tokens": job.min_new_tokens,
            "stop_token_ids": job.stop_token_ids,
        }

    def _describe(self, problem: str) -> str:
        """One line, without the key, which some servers quote when they refuse it."""
        safe = problem.replace(self._key, "<key>") if self._key else problem
        return f"{self._url}: {' '.join(safe.split())[:400]}"

    def _complete(self, job: Job) -> str:
        try:
            reply = self._session.post(self._url, json=self._body(job), timeout=_TIMEOUT_SECONDS)
        except requests.RequestException as error:
            raise Failure(self._describe(str(error))) from None
        if not reply.ok:
            is_ours = reply.status_code < 500 and reply.status_code != 429
            message = self._describe(f"HTTP {reply.status_code} {reply.text}")
            raise InputError(message) if is_ours else Failure(message)
        try:
            text = reply.json()["choices"][0]["text"]
        except (ValueError, LookupError, TypeError):
            text = None
        if not isinstance(text, str):
            raise Failure(self._describe(f"expected a completion, found {reply.text}"))
        return text

    def work(self, jobs: Iterator[Job], deliver: Deliver) -> None:
        with self._session:
            for job in jobs:
                deliver(job, self._complete(job))

    def abort(self) -> None:
        self._session.close()
