"""Top-k with k given at launch, and with starts. test_python.py runs this file in a process of its own, on a GPU."""

import math
import random

import kernwright
import pytest
import torch
from selection_inputs import KINDS, expect_topk, expect_topk_indices, make_batch, make_row
from torch_support import load_variant, needs_memory, same_on_two_streams

topk_indices = kernwright.ops.topk_indices
F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16


def ints(*numbers):
    return torch.tensor(numbers, device="cuda", dtype=torch.int32)


@pytest.mark.parametrize(
    ("dtype", "cols", "variant"),
    [
        (F32, 8192, "cluster = 1"),
        (F32, 8192, "cluster = 4, threads = 256, items = 8"),
        (F32, 40000, "cluster = 2, items = 32"),
        (F32, 65536, "cluster = 16, bins = 512"),
        (BF16, 40000, "cluster = 1, threads = 256, bins = 2048"),
        (F16, 5000, "cluster = 2, threads = 256, items = 8"),
        (F32, 24, "threads = 256, items = 8"),
    ],
)
def test_any_k_start_and_length_on_hostile_scores(dtype, cols, variant):
    kernel = load_variant("topk_indices", variant)
    for seed in range(60):
        chance = random.Random(cols + seed)
        k = chance.choice([1, 2048, 4096, chance.randint(1, 12), chance.randint(1, 4096)])
        scores, lengths = make_batch(chance, k, dtype, cols, "cuda")
        edges = [0, -7, scores.shape[1] - 1, scores.shape[1], 2**31 - 1, -(2**31)]
        starts = ints(chance.randrange(9), chance.randrange(9), chance.randrange(cols // 2), chance.choice(edges))
        indices = kernel(scores, k=k, lengths=lengths, starts=starts)
        expect_topk_indices(indices, scores, k, lengths.tolist(), starts.tolist())
        assert torch.equal(indices, kernel(scores, k=k, lengths=lengths, starts=starts)), "the order changed"


@pytest.mark.parametrize("cols", [2049, 8192, 32768, 1 << 20])
def test_every_kind_of_row(cols):
    generator = torch.Generator("cuda").manual_seed(cols)
    scores = torch.stack([make_row(kind, cols, 2048, F32, generator) for kind in KINDS])
    expect_topk_indices(topk_indices(scores, 2048), scores, 2048)


@pytest.mark.parametrize("ordered", [True, False])
def test_topk_keeps_its_meaning_when_k_varies(ordered):
    for seed in range(40):
        chance = random.Random(seed)
        k = chance.randint(1, 4095)
        scores, lengths = make_batch(chance, k, F32, 16384, "cuda")
        expect_topk(kernwright.ops.topk(scores, k, lengths, ordered), scores, k, lengths, ordered)


def test_positions_and_lengths_count_from_the_start():
    nan, inf = math.nan, math.inf
    scores = torch.tensor(3 * [[nan, 9, 1, -inf, 3, 2, nan]], device="cuda")
    assert topk_indices(scores, 2, ints(4, 2, 9), ints(2, 2, 6)).sort().values.tolist() == [[2, 3], [0, 1], [-1, 0]]
    assert topk_indices(scores, 1, starts=ints(1, 7, -1)).tolist() == [[5], [-1], [0]]


def test_empty_and_batched_shapes_and_any_integers():
    assert topk_indices(torch.empty(0, 50, device="cuda"), 5).shape == (0, 5)
    assert topk_indices(torch.empty(2, 0, device="cuda"), 5).tolist() == 2 * [5 * [-1]]
    scores, starts = torch.randn(2, 3, 50, device="cuda"), 9 * torch.arange(6, device="cuda")
    indices = topk_indices(scores, 7, torch.full((2, 3), 2**32 + 1, device="cuda"), starts.view(2, 3))
    assert indices.shape == (2, 3, 7)
    expect_topk_indices(indices.flatten(0, 1), scores.flatten(0, 1), 7, starts=starts)


def test_one_graph_serves_any_starts_and_lengths_whatever_the_output_held():
    scores, lengths, starts = torch.randn(3, 20000, device="cuda"), ints(1, 2, 3), ints(0, 0, 0)
    topk_indices(scores, 100, lengths, starts)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        indices = topk_indices(scores, 100, lengths, starts)
    for new_lengths, new_starts in [((20000, 50, 9000), (3, 19990, 7000)), ((0, 101, 20000), (5, 1, 0))]:
        lengths.copy_(ints(*new_lengths))
        starts.copy_(ints(*new_starts))
        indices.fill_(12345)
        graph.replay()
        expect_topk_indices(indices, scores, 100, new_lengths, new_starts)


def test_more_than_65535_rows_and_2_to_the_31_scores():
    needs_memory(6)
    scores = torch.randn(70000, 32768, device="cuda", dtype=BF16)
    rows, starts = [0, 65535, 65536, 69999], torch.arange(70000, device="cuda") // 3
    expect_topk_indices(topk_indices(scores, 16, starts=starts)[rows], scores[rows], 16, starts=starts[rows])


def test_two_streams_share_nothing():
    jobs = [(torch.randn(4, 32768, device="cuda"),) for _ in range(2)]
    assert same_on_two_streams(lambda scores: topk_indices(scores, 2048), jobs)


def test_opcheck_and_compile():
    scores, lengths, starts = torch.randn(3, 50, device="cuda"), ints(50, 7, 20), ints(1, 2, 40)
    assert set(torch.library.opcheck(topk_indices, (scores, 5, lengths, starts)).values()) == {"SUCCESS"}
    compiled = torch.compile(lambda s: topk_indices(-s, min(32, s.shape[1])), fullgraph=True, dynamic=True)
    for cols in (9, 32, 50):
        expect_topk_indices(compiled(scores[:, :cols]), -scores[:, :cols], min(32, cols))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s: topk_indices(s.double(), 5), '"scores" is f64'),
        (lambda s: topk_indices(s, 0), "k is from 1 to 4096"),
        (lambda s: topk_indices(s, 4097), "k is from 1 to 4096"),
        (lambda s: topk_indices(s[:, ::2], 5), '"scores" has stride 2 on axis 1'),
        (lambda s: topk_indices(s, 5, starts=s[:, 0]), '"starts" is f32'),
        (lambda s: topk_indices(s, 5, starts=ints(1, 2)), '"starts" has rows=2, but "scores" has 3'),
        (lambda s: topk_indices(s, 5, starts=ints(1, 2, 3).cpu()), '"starts" is not on a GPU'),
        (lambda s: topk_indices(s[None], 5, starts=ints(1, 2, 3)), r'"starts" has the shape \(3,\); it needs \(1, 3\)'),
    ],
)
def test_a_wrong_argument_is_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(torch.randn(3, 50, device="cuda"))
