"""Top-k on PyTorch tensors. test_python.py runs this file in a process of its own, on a GPU."""

import math
import random

import kernwright
import pytest
import torch
from selection_inputs import KINDS, expect_topk, make_batch, make_row
from torch_support import load_variant, needs_memory, same_on_two_streams

topk = kernwright.ops.topk
F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16

# k, type, the most columns, sorted, and a variant. 100 batches of each.
FAMILIES = [
    (2048, F32, 8192, False, "cluster = 1"),
    (2048, F32, 32768, True, "cluster = 4, overlap = 'early'"),
    (2048, F32, 131072, False, "cluster = 8, items = 32"),
    (2048, BF16, 65536, True, "cluster = 2, threads = 1024, bins = 2048"),
    (4096, F16, 65536, True, "cluster = 1, items = 8"),
    (4096, F32, 8192, True, "threads = 256, bins = 512"),
    (4095, BF16, 32768, False, "cluster = 8, threads = 256, items = 32"),
    (1, F32, 16384, True, "cluster = 2"),
    (8, BF16, 256, True, "threads = 256, items = 8"),
    (33, F16, 131072, False, "cluster = 4, threads = 1024, items = 32"),
    (777, F32, 1024, True, "threads = 1024"),
    (512, F32, 65536, True, "cluster = 16"),
    (3000, F32, 8192, True, "cluster = 4, threads = 256, items = 8"),
]


@pytest.mark.parametrize(("k", "dtype", "cols", "ordered", "variant"), FAMILIES)
def test_ragged_and_hostile_batches_equal_the_stable_sort(k, dtype, cols, ordered, variant):
    kernel = load_variant("topk", variant)
    for seed in range(100):
        scores, lengths = make_batch(random.Random(1000 * k + seed), k, dtype, cols, "cuda")
        result = kernel(scores, k=k, lengths=lengths, sorted=ordered)
        expect_topk(result, scores, k, lengths, ordered)
        assert torch.equal(result[1], kernel(scores, k=k, lengths=lengths, sorted=ordered)[1]), "the order changed"


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_the_longest_rows_of_every_kind(dtype):
    generator = torch.Generator("cuda").manual_seed(0)
    scores = torch.stack([make_row(kind, 1 << 20, 4096, dtype, generator) for kind in KINDS])
    expect_topk(topk(scores, 4096), scores, 4096)


def test_lengths_equal_padding_and_a_row_ignores_its_surroundings():
    torch.manual_seed(0)
    row = torch.randn(9000, device="cuda").round(decimals=2)
    wide = torch.full((70, 20001), -math.inf, device="cuda")
    wide[33, :9000] = row
    padded = [part[33] for part in topk(wide, 100)]
    wide[33, 9000:] = math.nan
    ragged = [part[33] for part in topk(wide, 100, torch.full((70,), 9000, device="cuda", dtype=torch.int32))]
    assert all(map(torch.equal, [*padded, *ragged], 2 * topk(row, 100)))


def test_real_minus_infinity_is_kept_before_padding():
    scores = torch.tensor([[-math.inf, 2, -math.inf, 5]], device="cuda")
    values, indices = topk(scores, 5, torch.tensor([3], device="cuda", dtype=torch.int32))
    assert indices.tolist() == [[1, 0, 2, -1, -1]] and values.tolist() == [[2, *4 * [-math.inf]]]


def test_empty_and_batched_shapes():
    assert topk(torch.empty(0, 50, device="cuda"), 5)[1].shape == (0, 5)
    assert topk(torch.empty(2, 0, device="cuda"), 5)[1].tolist() == 2 * [5 * [-1]]
    scores, lengths = torch.randn(2, 3, 50, device="cuda"), torch.arange(6, device="cuda", dtype=torch.int32)
    values, indices = topk(scores, 5, lengths.view(2, 3))
    assert indices.shape == (2, 3, 5)
    expect_topk((values.flatten(0, 1), indices.flatten(0, 1)), scores.flatten(0, 1), 5, lengths)


def test_more_than_65535_rows_and_2_to_the_31_scores():
    needs_memory(6)
    scores = torch.randn(70000, 32768, device="cuda", dtype=BF16)
    rows = [0, 65535, 65536, 69999]
    expect_topk([part[rows] for part in topk(scores, 16)], scores[rows], 16)


def test_two_streams_share_nothing():
    jobs = [(torch.randn(4, 32768, device="cuda"),) for _ in range(2)]
    assert same_on_two_streams(lambda scores: topk(scores, 2048, sorted=False)[1], jobs)


def test_opcheck_and_compile():
    scores, lengths = torch.randn(3, 50, device="cuda"), torch.tensor([50, 7, 20], device="cuda", dtype=torch.int32)
    assert set(torch.library.opcheck(topk, (scores, 5, lengths)).values()) == {"SUCCESS"}
    compiled = torch.compile(lambda scores: kernwright.ops.topk(-scores, 5), fullgraph=True)
    for cols in (50, 40, 30):
        expect_topk(compiled(scores[:, :cols]), -scores[:, :cols], 5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s: topk(s.double(), 5), '"scores" is f64; it must be f32 or bf16 or f16'),
        (lambda s: topk(s, 0), "k is from 1 to 4096"),
        (lambda s: topk(s, 4097), "k is from 1 to 4096"),
        (lambda s: topk(s.new_empty(1, (1 << 20) + 1), 5), "cols is from 0 to 1048576"),
        (lambda s: topk(s[:, ::2], 5), '"scores" has stride 2 on axis 1'),
        (lambda s: topk(s[0, 0], 5), '"scores" has 0 axes'),
        (lambda s: topk(s, 5, s[:, 0]), '"lengths" is f32'),
        (lambda s: topk(s, 5, s[:2, 0].int()), '"lengths" has rows=2, but "scores" has 3'),
        (lambda s: topk(s, 5, s[:, 0].int().cpu()), '"lengths" is not on a GPU'),
        (lambda s: topk(s[None], 5, s[:, 0].int()), r'"lengths" has the shape \(3,\); it needs \(1, 3\)'),
    ],
)
def test_a_wrong_argument_is_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(torch.randn(3, 50, device="cuda"))
