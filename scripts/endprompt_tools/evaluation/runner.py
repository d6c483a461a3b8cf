"""The part of `run` that is the same for every benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from endprompt_tools.evaluation.backend import Backend
from endprompt_tools.evaluation.datastore import DataStore
from endprompt_tools.evaluation.generation import Job, generate
from endprompt_tools.evaluation.model import Model
from endprompt_tools.evaluation.process import log
from endprompt_tools.evaluation.run_folder import Manifest, open_run


@dataclass(frozen=True)
class Series:
    """The samples behind one predictions file, each built only when it is needed."""

    file: str
    count: int
    job: Callable[[str, int], Job]  # From the file's name and the sample's index.


@dataclass(frozen=True)
class Plan:
    series: list[Series]
    settings: dict[str, Any]


def run(
    benchmark: str, plan: Plan, model: Model, store: DataStore, backend: Backend, out: Path
) -> None:
    """Generates whichever of the plan's predictions `out` lacks."""
    model_settings = {
        "model_revision": model.revision,
        "model_weights": model.weights,
        "window": model.window,
        "chat_template": model.template_digest,
    }
    manifest = Manifest(
        benchmark,
        model.location,
        model_settings | backend.settings | plan.settings,
        store.digests,
        sorted(store.unofficial),
        {series.file: series.count for series in plan.series},
    )
    with open_run(out, manifest) as folder:
        todo = [(s, index) for s in plan.series for index in folder.missing(s.file, s.count)]
        total = sum(series.count for series in plan.series)
        template = "its chat template" if model.is_chat else "no chat template"
        log(f"{model.name}, window {model.window}, {template}: {len(todo)} of {total} to generate")
        if not todo:
            return
        with tqdm(total=total, initial=total - len(todo), unit="sample", mininterval=1) as bar:

            def deliver(job: Job, text: str) -> None:
                folder.append(job, text)
                bar.set_description(job.file.removesuffix(".jsonl"), refresh=False)
                bar.update()

            jobs = (series.job(series.file, index) for series, index in todo)
            generate(backend.start(model), jobs, deliver)
