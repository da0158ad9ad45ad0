"""Tiny configs of the architectures that people use. A setting of None removes the common one."""

import copy

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

COMMON = {
    "vocab_size": 600,
    "hidden_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 96,
    "max_position_embeddings": 1024,
    "initializer_range": 0.15,
    "bos_token_id": 1,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
HEAD = {"head_dim": 16}
SLIDING = {"sliding_window": 8}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
MAMBA2 = {
    "mamba_n_heads": 8,
    "mamba_d_head": 16,
    "mamba_d_state": 8,
    "mamba_n_groups": 1,
    "mamba_chunk_size": 8,
}
LINEAR = {
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
SLIDING_AND_FULL = ["sliding_attention", "full_attention"] * 2
PER_LAYER_INPUTS = (
    HEAD
    | SLIDING
    | {
        "layer_types": SLIDING_AND_FULL,
        "num_kv_shared_layers": 2,
        "vocab_size_per_layer_input": 600,
        "hidden_size_per_layer_input": 8,
    }
)
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 14,
}
LATENT = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 16,
    "q_lora_rank": 16,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 16,
    "v_head_dim": 16,
    "n_routed_experts": 4,
    "n_group": 1,
    "topk_group": 1,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "first_k_dense_replace": 1,
}
NO_ATTENTION = dict.fromkeys(
    ["num_attention_heads", "num_key_value_heads", "intermediate_size", "max_position_embeddings"]
)
ARCHITECTURES = {
    "qwen2": {},
    "phi": {"num_key_value_heads": 4, "partial_rotary_factor": 0.5},
    "gpt_neox": {"num_key_value_heads": None},
    "phi3": {
        "num_key_value_heads": 4,
        "max_position_embeddings": 131072,
        "original_max_position_embeddings": 4096,
        "sliding_window": 262144,
        "rope_scaling": {"type": "longrope", "short_factor": [1.1] * 8, "long_factor": [4.0] * 8},
    },
    "mistral": SLIDING,
    "mixtral": LOCAL_EXPERTS,
    "qwen3": HEAD,
    "qwen3_moe": HEAD | EXPERTS,
    "qwen2_moe": EXPERTS | {"shared_expert_intermediate_size": 32},
    "gemma": HEAD,
    "gemma2": HEAD | SLIDING | {"attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 16},
    "gemma3_text": HEAD | SLIDING | {"layer_types": SLIDING_AND_FULL},
    "gemma3": {
        "text_config": COMMON | HEAD | SLIDING | {"layer_types": SLIDING_AND_FULL},
        "vision_config": VISION,
        "mm_tokens_per_image": 4,
        "image_token_index": 5,
        "boi_token_index": 6,
        "eoi_token_index": 7,
    },
    "gemma3n_text": PER_LAYER_INPUTS | {"laurel_rank": 4, "activation_sparsity_pattern": [0.0] * 4},
    "gemma4_text": PER_LAYER_INPUTS | {"global_head_dim": 32},
    "olmo": {},
    "olmo2": {},
    "olmo3": SLIDING,
    "olmoe": {"num_experts": 4, "num_experts_per_tok": 2},
    "gpt_oss": HEAD | SLIDING | LOCAL_EXPERTS,
    "llama4_text": HEAD | {"num_local_experts": 4, "intermediate_size_mlp": 96, "attention_chunk_size": 8},
    "falcon": {"num_key_value_heads": None, "intermediate_size": None},
    "falcon:alibi": {
        "alibi": True,
        "multi_query": False,
        "parallel_attn": False,
        "num_key_value_heads": None,
        "intermediate_size": None,
    },
    "mamba": NO_ATTENTION,
    "falcon_mamba": NO_ATTENTION,
    "mamba2": NO_ATTENTION
    | {"num_heads": 8, "head_dim": 16, "n_groups": 1, "state_size": 8, "chunk_size": 8},
    "jamba": {"num_experts": 2, "attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "bamba": MAMBA2 | {"attn_layer_indices": [1, 3]},
    "falcon_h1": MAMBA2 | HEAD | {"mamba_d_ssm": 128},
    "granitemoehybrid": MAMBA2
    | LOCAL_EXPERTS
    | {"layer_types": ["mamba", "attention"] * 2, "shared_intermediate_size": 32},
    "nemotron_h": HEAD
    | {
        "hybrid_override_pattern": "M*-M",
        "mamba_num_heads": 8,
        "mamba_head_dim": 16,
        "ssm_state_size": 8,
        "n_groups": 1,
        "chunk_size": 8,
        "num_hidden_layers": None,
        "use_mamba_kernels": False,
    },
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "qwen3_next": HEAD | EXPERTS | LINEAR | {"shared_expert_intermediate_size": 32},
    "qwen3_5_text": HEAD | LINEAR,
    "qwen3_5": {
        "text_config": COMMON | HEAD | LINEAR,
        "vision_config": {
            "depth": 4,
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_heads": 2,
            "out_hidden_size": 64,
        },
    },
    "recurrent_gemma": HEAD | {"lru_width": 64, "attention_window_size": 8, "num_key_value_heads": 1},
    "rwkv": {"num_attention_heads": None, "num_key_value_heads": None},
    "deepseek_v3": LATENT,
    "granite": {},
    "smollm3": {},
    "cohere2": SLIDING,
    "stablelm": {},
    "starcoder2": SLIDING,
    "glm4": HEAD,
    "phimoe": LOCAL_EXPERTS,
    "ministral3": HEAD,
    "gpt_neo": {"attention_types": [[["global", "local"], 2]], "window_size": 8, "num_key_value_heads": None},
    "gptj": {"rotary_dim": 8, "num_key_value_heads": None},
    "opt": {"word_embed_proj_dim": 64, "ffn_dim": 96, "init_std": 0.15, "num_key_value_heads": None},
    "gpt_bigcode": {"num_key_value_heads": None},
    "mpt": {"num_key_value_heads": None},
    "gpt2": {"num_key_value_heads": None},
}
REFUSED = {"rwkv": "RWKV", "recurrent_gemma": "RecurrentGemma", "gemma3n_text": "Gemma 3n"}


def tiny_config(name):
    own = ARCHITECTURES[name]
    settings = own if "text_config" in own else COMMON | own
    given = {key: value for key, value in settings.items() if value is not None}
    return AutoConfig.for_model(name.partition(":")[0], **copy.deepcopy(given))


def build(name):
    """A model with seeded random weights, of the class that its real checkpoints are saved from."""
    kind = AutoModelForImageTextToText if name == "qwen3_5" else AutoModelForCausalLM
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return kind.from_config(tiny_config(name)).eval()
