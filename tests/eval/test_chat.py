import json

import pytest
import torch

from support import oracle
from support.chats import save_chat_model, template, turns
from support.runs import ON_DEVICE, PROSE, assert_refused, edit_json, run_endprompt, write_lines

CHATS = [turns(*(PROSE[i + j : i + j + 40] for j in range(0, 160, 40))) for i in range(0, 800, 160)]


@pytest.mark.any_device
def test_drift_and_agreement_equal_transformers(tmp_path):
    base, model = tmp_path / "base", tmp_path / "model"
    tokenizer = save_chat_model(base)
    save_chat_model(model, rope_parameters={"rope_type": "linear", "factor": 1.5})
    edit_json(model / "generation_config.json", eos_token_id=[*range(2, 400)])
    chats = write_lines(tmp_path / "chats.jsonl", [{"messages": chat} for chat in CHATS])
    command = ["eval", model, "--baseline", base, "--chat", chats, "--lengths", 400, *ON_DEVICE]
    command += ["--samples", 1]
    found = json.loads(run_endprompt(*command, "--json").stdout)["chat"]

    options = {"chat_template": template("chatml", True), "return_assistant_tokens_mask": True}
    rows = [tokenizer.apply_chat_template(chat, **options) for chat in CHATS]

    def predictions(folder):
        net = oracle.load(folder)
        logits = [net(torch.tensor([x["input_ids"]])).logits[0, :-1] for x in rows]
        masks = [torch.tensor(x["assistant_masks"][1:]).bool() for x in rows]
        return torch.cat([x[mask] for x, mask in zip(logits, masks, strict=True)]).log_softmax(-1)

    p, q = predictions(base), predictions(model)
    assert (found["conversations"], found["tokens"]) == (5, len(p))
    assert found["kl"] == pytest.approx((p.exp() * (p - q)).sum(-1).mean().item(), rel=1e-3)
    assert found["agreement"] == pytest.approx((p.argmax(-1) == q.argmax(-1)).float().mean().item())
    assert found["stops"] == 1

    failed = run_endprompt(*command, "--max-drift", found["kl"] * 0.9, status=1)
    assert "assistant's turns" in failed.stdout and "over --max-drift" in failed.stderr
    run_endprompt(*command, "--max-drift", 10)


def test_only_a_chat_models_exam_goes_through_its_template(tmp_path):
    save_chat_model(tmp_path)

    def answer_loss():
        report = run_endprompt("eval", tmp_path, "--lengths=400", "--samples=1", "--json").stdout
        return json.loads(report)["retrieval"][0]["answer_loss"]

    as_chat = answer_loss()
    edit_json(tmp_path / "tokenizer_config.json", eos_token="<|endoftext|>")
    for name in ("config.json", "generation_config.json"):
        edit_json(tmp_path / name, eos_token_id=1)
    as_base = answer_loss()
    (tmp_path / "chat_template.jinja").unlink()
    assert as_chat != as_base == answer_loss()
    assert_refused(run_endprompt("eval", tmp_path, "--max-drift=1", status=2), "--baseline")
