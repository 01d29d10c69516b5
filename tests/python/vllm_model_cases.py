"""vLLM's own model, metadata and caches on our back end. With no GPU, the operators are those of vllm_operators.py."""

import os
from collections import defaultdict

import pytest
import torch
from vllm_model import TOPK, random_tokens, run_plainly, save_checkpoint
from vllm_worker import ON_GPU, configure, start_worker

if not ON_GPU:
    import vllm_operators

# Each step gives requests so many new tokens, and then has so much padding.
STEPS = [
    ({2: 12}, 0),  # a short prompt, which vLLM's dense kernel takes
    ({2: 1, 0: 90}, 0),  # another, beside a decode
    ({2: 3, 0: 75}, 0),  # a prompt that goes on past TOPK
    ({0: 1, 2: 1}, 2),
    ({2: 2, 0: 2}, 0),  # as in speculation
]


def serve(worker, texts):
    """For each request: its log-probabilities, and the positions that each layer was given."""
    logprobs, given, step_given = defaultdict(list), defaultdict(lambda: defaultdict(list)), {}
    for number, layer in enumerate(worker.model.model.layers):
        layer.self_attn.register_forward_hook(
            lambda layer, *_, number=number: step_given.update({number: layer.topk_indices_buffer.cpu().clone()})
        )
    for group in worker.groups[0]:
        if group.get_metadata_builder().reorder_batch_threshold:  # or no prompt under TOPK would count as one
            group.get_metadata_builder().reorder_batch_threshold = 4

    for counts, padding in STEPS:
        places = worker.prepare({r: texts[r][worker.seen[r] :][:count] for r, count in counts.items()}, padding)
        result = worker.run().cpu()
        assert result.isfinite().all()
        for row, (request, _) in enumerate(places):
            logprobs[request].append(result[row])
            for number, positions in step_given.items():
                given[request][number].append(positions[row])
        assert all((positions[len(places) :][:padding] == -1).all() for positions in step_given.values())
    return {r: (torch.stack(logprobs[r]), {n: torch.stack(rows) for n, rows in given[r].items()}) for r in texts}


def left_out(position, chosen):
    return set(range(position + 1)) - set(chosen.tolist())


@pytest.mark.parametrize(
    ("model_type", "cache_type", "block_size", "layout"),
    [
        ("deepseek_v32", "auto", 64, "BLHNC"),  # a block holds a page of every layer
        ("glm_moe_dsa", "fp8", 64, "BLHNC"),
        ("glm_moe_dsa", "fp8_ds_mla", 128, "LBHNC"),
    ],
)
def test_it_agrees_with_transformers(tmp_path, model_type, cache_type, block_size, layout):
    checkpoint = save_checkpoint(tmp_path, model_type)
    texts = {r: random_tokens(sum(counts.get(r, 0) for counts, _ in STEPS), seed=r) for r in (0, 2)}
    with start_worker(configure(checkpoint, kv_cache_dtype=cache_type, block_size=block_size), layout) as worker:
        served = serve(worker, texts)
    if not ON_GPU:
        vllm_operators.save_kernel_calls(f"{os.environ['KERNEL_CALLS']}/{cache_type}.pt")

    for request, (logprobs, given) in served.items():
        wanted, chosen = run_plainly(checkpoint, texts[request], imposed=given)
        error = (logprobs - wanted).abs().mean(-1).max()
        print(f"request {request}: the worst token's log-probabilities are {error:.4f} off")
        assert error < (0.015 if cache_type == "auto" else 0.04)
        for number, rows in given.items():
            for position, row in enumerate(rows):
                assert len(left_out(position, row)) == max(position + 1 - TOPK, 0) and row.max() <= position
            if number not in chosen:
                assert torch.equal(rows, given[number - 1])
            elif len(rows) > TOPK:  # FP8 moves a few positions across the cut
                both = [(left_out(p, rows[p]), left_out(p, chosen[number][p])) for p in range(TOPK, len(rows))]
                agreement = sum(len(ours & theirs) for ours, theirs in both) / sum(len(ours) for ours, _ in both)
                print(f"layer {number}: {agreement:.3f} of the positions left out are the same")
                assert agreement > 0.9


def test_a_draft_can_keep_its_indices_and_memory_can_be_measured(tmp_path):
    with start_worker(configure(save_checkpoint(tmp_path, "glm_moe_dsa"))) as worker:
        layer = worker.model.model.layers[0].self_attn
        worker.prepare({0: [5, 6]})
        worker.run()
        assert not layer.skip_topk and left_out(1, layer.topk_indices_buffer[1]) == set()

        layer.skip_topk = True
        worker.prepare({0: [7]})
        worker.run()
        assert layer.skip_topk and left_out(2, layer.topk_indices_buffer[0]) == {1, 2}

        layer.skip_topk, worker.metadata = False, None
        assert worker.run().isfinite().all() and (layer.topk_indices_buffer[0] == -1).all()


def test_a_graph_would_find_each_steps_metadata_in_place(tmp_path):
    with start_worker(configure(save_checkpoint(tmp_path, "glm_moe_dsa"))) as worker:
        worker.seen[:3] = 300, 7, 150
        worker.prepare({0: [1, 1], 1: [1, 1], 2: [1, 1]})
        held = worker.metadata["model.layers.0.self_attn.attn"]
        assert held.context_lengths.tolist() == [301, 302, 8, 9, 151, 152]
        worker.prepare({2: [1, 1], 0: [1, 1]}, padding=1)
        assert held.context_lengths.tolist()[:5] == [153, 154, 303, 304, 0]
        assert held.req_id_per_token.tolist()[:4] == [0, 0, 1, 1]


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
@pytest.mark.parametrize("cache_type", ["auto", "fp8"])
def test_a_decode_step_in_a_cuda_graph(tmp_path, cache_type):
    with start_worker(configure(save_checkpoint(tmp_path, "glm_moe_dsa"), kv_cache_dtype=cache_type)) as worker:
        worker.prepare({0: random_tokens(300, 0), 1: random_tokens(200, 1)})
        worker.run()
        worker.prepare({0: [3], 1: [4]})
        worker.run()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            replayed = worker.run()
        for batch, padding in (({1: [5], 0: [6]}, 0), ({1: [7]}, 1)):
            worker.prepare(batch, padding)
            graph.replay()
            torch.testing.assert_close(replayed[: len(batch)], worker.run()[: len(batch)], atol=1e-3, rtol=0)
