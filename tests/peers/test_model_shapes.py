"""The products that `plan` reads from a config, against the layers that Transformers builds from it."""

import collections
import json
import re
import subprocess

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

SIZES = {
    "num_hidden_layers": 3,
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_attention_heads": 4,
    "vocab_size": 1000,
}


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        {"model_type": "llama"},
        {"model_type": "llama", "num_key_value_heads": 1, "head_dim": 20},
        {"model_type": "mistral", "num_key_value_heads": 2},
        {"model_type": "qwen2", "num_key_value_heads": 2},
        {"model_type": "qwen3", "num_key_value_heads": 2},
        {"model_type": "gemma3_text"},
        {"model_type": "granite"},
        {"model_type": "smollm3", "pad_token_id": 0},
        {"model_type": "phi3", "pad_token_id": 0},
    ],
)
def test_a_steps_products_are_those_of_the_linear_layers(build_folder, tmp_path, fields, lora):
    (tmp_path / "config.json").write_text(json.dumps(SIZES | fields))
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(tmp_path))
    sizes = {}
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear):
            stack = re.sub(r"\b[kv]_proj", "q_proj", name).replace("up_proj", "gate_proj")
            sizes[stack] = (sizes.get(stack, (0,))[0] + layer.out_features, layer.in_features)
    expected = collections.Counter()
    for out, into in sizes.values():
        expected.update([(14, into, out), (14, out, into), *([] if lora else [(out, 14, into)])])

    def run(command):
        options = [tmp_path, "--batch=2", "--context=7", "--json", *(["--lora-rank=8"] if lora else [])]
        return json.loads(subprocess.check_output([build_folder / "bin/xdna-gemm", command, *options]))

    assert {tuple(plan["problem"]): plan["calls"] for plan in run("plan")["plans"]} == expected
    assert {tuple(listed["problem"]) for listed in run("manifest")["families"][0]["problems"]} == set(
        expected
    )
