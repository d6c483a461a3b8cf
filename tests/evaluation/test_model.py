import pytest

from endprompt_tools.evaluation.model import Model, local_folder
from endprompt_tools.evaluation.process import InputError


def test_a_run_without_a_checkpoint_is_refused(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(InputError, match="a run folder with a checkpoint"):
        local_folder(str(tmp_path))


@pytest.mark.parametrize(
    ("end_of_turn", "option", "wrapped"),
    [
        (None, "auto", "hi"),
        ("</s>", "auto", "<s>[user]hi</s>[assistant]"),
        ("</s>", "off", "hi"),
        ("[end]", "auto", "hi"),
        ("[end]", "on", "<s>[user]hi[end][assistant]"),
    ],
)
def test_a_chat_model_is_one_that_stops_where_turns_end(end_of_turn, option, wrapped, make_model):
    assert Model(str(make_model(end_of_turn=end_of_turn)), option).wrap("hi") == wrapped


@pytest.mark.parametrize(("stated", "window"), [(1024, 4096), (3000, 4096), (5000, 5000)])
def test_yarn_widens_a_window_that_was_left_as_it_was(stated, window, make_model):
    rope = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
    assert Model(str(make_model(window=stated, rope_parameters=rope))).window == window
