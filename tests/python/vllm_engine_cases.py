"""A whole vLLM engine on a GPU, with its own processes, scheduler and CUDA graphs, beside transformers."""

import pytest
import torch
from vllm import LLM, SamplingParams
from vllm_model import TOPK, random_tokens, run_plainly, save_checkpoint

NEW_TOKENS = 24


@pytest.mark.parametrize(("model_type", "cache_type"), [("deepseek_v32", "auto"), ("glm_moe_dsa", "fp8")])
def test_it_generates_as_transformers_does(tmp_path, capfd, model_type, cache_type):
    checkpoint = save_checkpoint(tmp_path, model_type)
    engine = LLM(
        checkpoint,
        attention_backend="CUSTOM",
        kv_cache_dtype=cache_type,
        skip_tokenizer_init=True,
        max_model_len=1024,
        max_num_seqs=4,
        max_num_batched_tokens=256,  # so that prompts are cut up, and mix with decodes
        gpu_memory_utilization=0.1,
    )
    try:
        prompts = [random_tokens(count, seed=count) for count in (20, 600, 300)]
        sampling = SamplingParams(temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True, logprobs=20, detokenize=False)
        results = engine.generate([{"prompt_token_ids": prompt} for prompt in prompts], sampling)
    finally:
        engine.llm_engine.engine_core.shutdown()
    assert "run on Kernwright" in "".join(capfd.readouterr())

    for prompt, result in zip(prompts, results):
        (new,) = result.outputs
        wanted = run_plainly(checkpoint, [*prompt, *new.token_ids])[0][len(prompt) - 1 :]
        errors = [
            row[token] - entry.logprob for row, best in zip(wanted, new.logprobs) for token, entry in best.items()
        ]
        assert len(new.token_ids) == NEW_TOKENS
        # Past TOPK, FP8 moves a few positions across the indexer's cut. On the CPU, at 300 tokens, that makes 0.12,
        # and attending to every position makes 0.44 or more.
        assert torch.stack(errors).abs().mean() < (0.06 if len(prompt) < TOPK else 0.25)
