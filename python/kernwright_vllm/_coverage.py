"""Which models and options the plug-in covers."""

from collections.abc import Iterator

from vllm.config import VllmConfig

# Other caches of one byte a value are not the 656-byte token. vLLM turns "fp8" into "fp8_ds_mla".
CACHE_TYPES = ["auto", "bfloat16", "fp8", "fp8_ds_mla"]

_ARCHITECTURES = ["DeepseekV32ForCausalLM", "GlmMoeDsaForCausalLM", "DeepseekV32MTPModel"]


def refusals(config: VllmConfig, cache_type: str | None, gpu_major: int) -> Iterator[str]:
    """A reason for each thing that is not covered."""
    model = config.model_config
    if model.architecture not in _ARCHITECTURES:
        yield f"Kernwright does not cover the model {model.architecture} (it covers {_ARCHITECTURES})"
        return

    sizes, heads = model.hf_text_config, model.get_num_attention_heads(config.parallel_config)
    for name, value, covered in (
        ("compute capability", gpu_major, [9]),  # on Blackwell, the indexer's cache holds exponents for its scales
        ("kv_cache_dtype", cache_type or "auto", CACHE_TYPES),
        ("indexer_kv_dtype", config.attention_config.indexer_kv_dtype, ["auto", "fp8"]),
        ("indexer_logits_dtype", config.attention_config.indexer_logits_dtype, ["auto", "float32"]),
        ("kv_lora_rank", sizes.kv_lora_rank, [512]),
        ("qk_rope_head_dim", sizes.qk_rope_head_dim, [64]),
        ("index_head_dim", sizes.index_head_dim, [128]),
        ("index_n_heads", sizes.index_n_heads, [16, 32, 64]),
    ):
        if value not in covered:
            yield f"Kernwright does not cover {name}={value} (it covers {covered})"

    for name, value, most in (
        ("num_attention_heads for one GPU", heads, 128),
        ("index_topk", sizes.index_topk, 4096),
        ("max_model_len", model.max_model_len, 1 << 20),
        ("max_num_batched_tokens", config.scheduler_config.max_num_batched_tokens, 1 << 17),
    ):
        if value > most:
            yield f"Kernwright does not cover {name}={value} (it covers up to {most})"
