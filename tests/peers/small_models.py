"""Random models of each architecture, in which no size is a multiple of a vector."""

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

VOCABULARY = 37
LLAMA = {
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "hidden_size": 24,
    "intermediate_size": 22,
}
# Of three frequencies, this keeps one, blends one and slows one.
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 90,
}
GEMMA = LLAMA | {
    "head_dim": 10,
    "query_pre_attn_scalar": 7,
    "sliding_window": 11,
    "layer_types": ["sliding_attention", "full_attention"],
}
GRANITE = LLAMA | {
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.7,
    "attention_multiplier": 0.2,
    "logits_scaling": 1.7,
}
GRANITE_4 = GRANITE | {
    "num_local_experts": 0,
    "shared_intermediate_size": 14,
    "layer_types": ["attention"] * 2,
    "mamba_n_heads": 4,
}
KINDS = {
    "gpt2": ("gpt2", {"n_layer": 2, "n_head": 3, "n_embd": 18}),
    "llama": ("llama", LLAMA | {"attention_bias": True, "mlp_bias": True}),
    "llama 3": ("llama", LLAMA | {"tie_word_embeddings": True, "rope_parameters": LLAMA3_ROPE}),
    "mistral": ("mistral", LLAMA | {"head_dim": 10, "num_key_value_heads": 1}),
    "qwen2": ("qwen2", LLAMA | {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", LLAMA | {"head_dim": 10}),
    "gemma3": ("gemma3_text", GEMMA),
    "granite": ("granite", GRANITE | {"attention_bias": True, "mlp_bias": True}),
    "granite 4": (
        "granitemoehybrid",
        GRANITE_4 | {"position_embedding_type": "rope", "tie_word_embeddings": True},
    ),
    "smollm3": ("smollm3", LLAMA | {"no_rope_layer_interval": 2}),
    "phi3": ("phi3", LLAMA | {"sliding_window": 13}),
}


def perturbed(model):
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += torch.randn_like(parameter) / 4
    return model.eval()


def random_model(kind="gpt2", seed=0, **overrides):
    torch.manual_seed(seed)
    model_type, sizes = KINDS[kind]
    common = {"vocab_size": VOCABULARY, "max_position_embeddings": 101, "bos_token_id": 0, "eos_token_id": 0}
    common["pad_token_id"] = None  # Transformers drops the input gradient of its row
    return perturbed(
        AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **common | sizes | overrides))
    )


def with_random_adapter(model, **options):
    defaults = {
        "r": 3,
        "lora_alpha": 2,
        "target_modules": "all-linear",
        "fan_in_fan_out": model.config.model_type == "gpt2",
    }
    return perturbed(get_peft_model(model, LoraConfig(**defaults | options)))
