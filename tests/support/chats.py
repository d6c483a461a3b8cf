"""Small chat models, with templates in the manner of three families'."""

from transformers import AutoTokenizer

from endprompt_tools.random_models import save_random_model, save_tokenizer
from support.runs import PROSE, edit_json

SPECIAL = ["<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|head|>", "<|/head|>"]
SPECIAL += ["[INST]", "[/INST]", "[CALLS]", "[RESULT]"]
_CALLS = "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}"

# What the assistant says lies between « and », which are generation markers or nothing.
TEMPLATES = {
    "chatml": "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role + '\n' }}{% if m.role == 'assistant' %}"
    f"«{{{{ m.content }}}}{_CALLS}<|im_end|>»"
    "{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\n' }}{% endif %}",
    "llama3": "{{ bos_token }}{{ tools | tojson if tools else '' }}{% for m in messages %}"
    "<|head|>{{ m.role }}<|/head|>{{ '\n\n' }}{% if m.role == 'assistant' %}"
    f"«{{{{ m.content | trim }}}}{_CALLS}<|eot_id|>»"
    "{% else %}{{ m.content | trim }}<|eot_id|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|head|>assistant<|/head|>{{ '\n\n' }}{% endif %}",
    # The system's turn moves into the user's last one, so a prefix renders differently alone. And
    # the roles must take turns, calls aside.
    "mistral": "{% for m in messages if m.role in ('user', 'assistant') and not m.tool_calls %}"
    "{{ raise_exception('by turns') if (m.role == 'user') != (loop.index is odd) else '' }}"
    "{% endfor %}"
    "{% set last = messages | selectattr('role', '==', 'user') | list | last %}<s>"
    "{% for m in messages %}{% if m.role == 'user' %}[INST] {% if m is sameas last %}"
    "{{ tools | tojson if tools else '' }}"
    "{{ messages[0].content + '\n\n' if messages[0].role == 'system' else '' }}{% endif %}"
    "{{ m.content }}[/INST]{% elif m.role == 'tool' %}[RESULT] {{ m.content }}"
    f"{{% elif m.tool_calls %}}«[CALLS]{_CALLS}</s>»"
    "{% elif m.role == 'assistant' %}«{{ ' ' + m.content }}</s>»{% endif %}{% endfor %}",
}
ENDS = {"chatml": "<|im_end|>", "llama3": "<|eot_id|>", "mistral": "</s>"}


def template(family, marked=False):
    markers = ("{% generation %}", "{% endgeneration %}") if marked else ("", "")
    return TEMPLATES[family].replace("«", markers[0]).replace("»", markers[1])


def save_chat_model(folder, family="chatml", marked=False, **settings):
    """Returns its tokenizer."""
    save_random_model(folder, PROSE, "tiny", initializer_range=0.1, **settings)
    save_tokenizer(folder, PROSE, 500)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(SPECIAL, special_tokens=True)
    tokenizer.eos_token = ENDS[family]
    tokenizer.chat_template = template(family, marked)
    tokenizer.save_pretrained(folder)
    for name in ("config.json", "generation_config.json"):
        edit_json(folder / name, eos_token_id=tokenizer.eos_token_id)
    return tokenizer


def turns(*contents):
    """The user's and the assistant's, by turns."""
    roles = ("user", "assistant")
    return [{"role": roles[i % 2], "content": text} for i, text in enumerate(contents)]
