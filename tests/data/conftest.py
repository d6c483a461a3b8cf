import pytest


@pytest.fixture
def epoch(run):
    """One epoch's samples from the given files, in the corpus's own order by default."""
    del run.settings["train__steps"]
    run.settings |= {"train__epochs": 1, "data__shuffle": False}
    return lambda files, **settings: run.samples(data__files=files, **settings)
