"""A whole vLLM engine on a GPU, with its own processes, scheduler and CUDA graphs, beside transformers."""

import pytest
import torch
from vllm import LLM, SamplingParams
from vllm_model import TOPK, add_draft_layer, random_tokens, run_plainly, save_checkpoint

NEW_TOKENS = 24
PROMPTS = [random_tokens(count, seed=count) for count in (20, 600, 300)]


def generate(checkpoint, **options):
    engine = LLM(
        checkpoint,
        skip_tokenizer_init=True,
        max_model_len=1024,
        max_num_seqs=4,
        max_num_batched_tokens=256,  # so that prompts are cut up, and mix with decodes
        kv_cache_memory_bytes=64 << 20,  # measuring would fail on a GPU that other tests share
        gpu_memory_utilization=0.03,
        **options,
    )
    try:
        sampling = SamplingParams(temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True, logprobs=20, detokenize=False)
        results = engine.generate([{"prompt_token_ids": prompt} for prompt in PROMPTS], sampling)
        return [result.outputs[0] for result in results]
    finally:
        engine.llm_engine.engine_core.shutdown()


def mean_error(checkpoint, prompt, new):
    assert len(new.token_ids) == len(new.logprobs) == NEW_TOKENS
    wanted = run_plainly(checkpoint, [*prompt, *new.token_ids])[0][len(prompt) - 1 :]
    errors = [row[token] - entry.logprob for row, best in zip(wanted, new.logprobs) for token, entry in best.items()]
    return torch.stack(errors).abs().mean().item()


def check(checkpoint, outputs):
    errors = {len(prompt): mean_error(checkpoint, prompt, new) for prompt, new in zip(PROMPTS, outputs)}
    print(f"the mean error of the log-probabilities, by the prompt's length: {errors}")
    # Past TOPK, FP8 moves a few positions across the indexer's cut. On the CPU, at 300 tokens, that makes 0.12,
    # and attending to every position makes 0.44 or more.
    assert all(error < (0.06 if length < TOPK else 0.25) for length, error in errors.items())


@pytest.mark.parametrize(
    ("model_type", "cache_type", "draft_tokens"),
    [("deepseek_v32", "auto", 0), ("glm_moe_dsa", "fp8", 0), ("deepseek_v32", "fp8", 2)],
)
def test_it_generates_as_transformers_does(tmp_path, capfd, model_type, cache_type, draft_tokens):
    checkpoint = served = save_checkpoint(tmp_path / "model", model_type)
    options = {"attention_backend": "CUSTOM", "kv_cache_dtype": cache_type}
    if draft_tokens:
        served = add_draft_layer(checkpoint, tmp_path / "drafting")
        options["speculative_config"] = {"method": "mtp", "num_speculative_tokens": draft_tokens}
    outputs = generate(served, **options)
    assert "run on Kernwright" in "".join(capfd.readouterr())
    check(checkpoint, outputs)
