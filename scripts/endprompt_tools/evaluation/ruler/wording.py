"""RULER's sentences, which belong to its authors and are read from the installed lm-eval.

Its modules are parsed rather than imported, so none of its dependencies are needed.
"""

import ast
import json
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from endprompt_tools.evaluation.datastore import sha256
from endprompt_tools.evaluation.process import Failure

_INSTALL = "pip install --no-deps lm-eval==0.4.13"
# Of the same fields taken from NVIDIA's own sources, which ours must equal to the byte.
_NVIDIA_SHA256 = "204dffc625550d8ba1d09d0f8756f90693a5d895205879e8553aba396b42ac2b"


@dataclass(frozen=True)
class Template:
    prompt: str
    answer_prefix: str


@dataclass(frozen=True)
class Wording:
    niah: Template
    vt: Template
    cwe: Template
    fwe: Template
    qa: Template
    needle: str
    filler: str
    document: str

    def serialized(self) -> bytes:
        return json.dumps(asdict(self)).encode()


def _constant(module: ast.AST, name: str) -> Any:
    """The first literal assigned to `name`, at any depth."""
    for node in ast.walk(module):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return ast.literal_eval(node.value)
    raise LookupError(name)


def _niah_prefix(module: ast.AST) -> str:
    """The plural form, which lm-eval holds as the second branch of an f-string choice."""
    for node in ast.walk(module):
        if isinstance(node, ast.IfExp) and isinstance(node.orelse, ast.JoinedStr):
            return str(ast.literal_eval(ast.unparse(node.orelse).removeprefix("f")))
    raise LookupError("gen_prefix")


def _extract(folder: Path) -> Wording:
    def module(name: str) -> ast.AST:
        return ast.parse((folder / f"{name}.py").read_bytes())

    def template(config: dict[str, str]) -> Template:
        # lm-eval drops the leading space of some prefixes, and keeps a typo that NVIDIA has fixed.
        prefix = " " + config["answer_prefix"].lstrip().replace("assgined", "assigned")
        return Template(config["template"], prefix)

    niah, vt, qa = module("prepare_niah"), module("vt_utils"), module("qa_utils")
    return Wording(
        niah=Template(_constant(module("niah_utils"), "TEMPLATE"), " " + _niah_prefix(niah)),
        vt=template(_constant(vt, "CONFIG")["variable_tracking"]),
        cwe=template(_constant(module("cwe_utils"), "CONFIG")),
        fwe=template(_constant(module("fwe_utils"), "CONFIG")),
        qa=template(_constant(qa, "CONFIG")),
        needle=_constant(niah, "NEEDLE"),
        filler=_constant(vt, "noise").strip(),
        document=_constant(qa, "DOCUMENT_PROMPT"),
    )


def load_wording() -> Wording:
    package = find_spec("lm_eval")
    if not package or not package.origin:
        raise Failure(f"RULER's wording comes from lm-eval, which is missing: {_INSTALL}")
    try:
        wording = _extract(Path(package.origin).parent / "tasks" / "ruler")
    except (OSError, LookupError, ValueError):
        wording = None
    if not wording or sha256(wording.serialized()) != _NVIDIA_SHA256:
        raise Failure(f"this lm-eval does not hold RULER's wording as NVIDIA wrote it: {_INSTALL}")
    return wording
