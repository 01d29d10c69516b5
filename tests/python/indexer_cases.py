"""The indexer on PyTorch tensors. test_python.py runs this file in a process of its own, on a GPU."""

import math

import kernwright
import pytest
import torch
from selection_inputs import expect_indexer, expect_topk, indexer_scores, make_cache, make_queries
from torch_support import load_variant, needs_memory, same_on_two_streams

indexer = kernwright.ops.indexer
K = 2048
WITHOUT_WARPGROUPS = ('target.arch == "sm_90a"', "false")


def make_inputs(lengths, width, heads=64, whole=True, seed=0):
    generator, rows = torch.Generator("cuda").manual_seed(seed), len(lengths)
    q, weights = make_queries(rows, heads, generator, whole)
    table = torch.randperm(rows * width, generator=generator, device="cuda", dtype=torch.int32).view(rows, width)
    lengths = torch.tensor(lengths, device="cuda", dtype=torch.int32)
    return q, make_cache(max(rows * width, 1), generator, whole), weights, lengths, table


def with_scores(kernel, q, cache, weights, lengths, table):
    scores = torch.full((len(q), 64 * table.shape[1]), math.nan, device="cuda")
    return kernel(q, cache, weights, lengths, table, k=K, scores=scores)


@pytest.mark.parametrize("heads", [64, 32, 16])
def test_garbage_past_a_rows_end_has_no_effect(heads):
    lengths = [0, -7, 1, 64, K - 1, K, K + 1, 8191, 8193, 12800, 99999]
    _, cache, _, _, table = inputs = make_inputs(lengths, 200, heads)
    for row, length in zip(table, lengths):
        used = max(length, 0)
        if used % 64 and used < 12800:
            cache[row[used // 64], used % 64 * 128 : 8192] = 0x7F
            cache[row[used // 64], 8192 + used % 64 * 4 :] = 0xFF
        row[-(-used // 64) :] = 2**31 - 1 if length % 2 else -(2**31)
    expect_indexer(indexer(*inputs, K), *inputs)


def test_negative_weights_and_scales_and_many_zeros():
    _, cache, weights, _, table = inputs = make_inputs([12800, 5000, 12000, 3000], 200)
    cache[table[:2].flatten()[::2], :8192] = 0
    weights[0], weights[2] = -weights[0].abs(), 0
    cache[table[3], 8192 + 3 :: 8] ^= 0x80
    expect_indexer(indexer(*inputs, K), *inputs)


def test_nan_in_a_used_key_comes_first_and_a_page_outside_the_cache_last():
    _, cache, _, _, table = inputs = make_inputs([K + 64, 100], 200)
    cache[table[0, 5], 7 * 128] = 0x7F
    table[:, 1] = torch.tensor([len(cache), -1])
    indices, scores = with_scores(kernwright.load("indexer"), *inputs)
    assert scores[0].isnan().nonzero().tolist() == [[5 * 64 + 7]] and (scores[:, 64:128] == -math.inf).all()
    assert set((indices[0] // 64).tolist()) == {*table[0, :33].tolist()} - {len(cache)}
    assert indices[1].tolist() == [64 * table[1, 0].item() + i for i in range(64)] + (K - 64) * [-1]


@pytest.mark.parametrize("edit", [("", ""), WITHOUT_WARPGROUPS], ids=["default", "without_warpgroups"])
def test_scores_are_right_and_the_choice_is_exactly_their_best(edit):
    q, cache, weights, lengths, table = inputs = make_inputs([12800, 100, 7777], 200, whole=False)
    indices, scores = with_scores(load_variant("indexer", "", edit), *inputs)
    position = torch.empty(64 * len(cache) + 1, device="cuda", dtype=torch.int32).fill_(-1)
    for r, length in enumerate(lengths.tolist()):
        want, slots = indexer_scores(q[r], cache, weights[r], length, table[r])
        assert (scores[r, :length] - want).abs().max() <= 2e-3 * want.std()
        assert (scores[r, length:] == -math.inf).all()
        position[slots] = torch.arange(length, device="cuda", dtype=torch.int32)
    chosen = position[indices]
    expect_topk((scores.gather(1, chosen.long() % 12800), chosen), scores, K, lengths, ordered=False)


@pytest.mark.parametrize(
    "variant",
    [
        "stages = 1, blocks = 3, cluster = 1, threads = 256, bins = 512",
        "stages = 4, blocks = 5, cluster = 8, evict = 'normal', handover = 'late'",
        "stages = 3, cluster = 2, threads = 1024, items = 8, bins = 2048",
    ],
)
def test_a_rows_bits_do_not_depend_on_batch_width_or_variant(variant):
    q, cache, weights, lengths, table = make_inputs([11111], 174, whole=False)
    indices, scores = with_scores(kernwright.load("indexer"), q, cache, weights, lengths, table)
    kernel = load_variant("indexer", variant)
    assert torch.equal(indexer(q, cache, weights, lengths, table, K).sort().values, indices.sort().values)
    for rows, width, row in ((1, 174, 0), (3, 4000, 1), (37, 175, 36), (300, 201, 170)):
        other_q, other_weights = make_queries(rows, 64, torch.Generator("cuda").manual_seed(rows))
        other_lengths = torch.randint(64 * width, (rows,), device="cuda", dtype=torch.int32)
        other_table = torch.randint(174, (rows, width), device="cuda", dtype=torch.int32)
        other_q[row], other_weights[row], other_lengths[row] = q[0], weights[0], lengths[0]
        other_table[row, :174] = table[0]
        got_indices, got = with_scores(kernel, other_q, cache, other_weights, other_lengths, other_table)
        assert torch.equal(got[row, :11111].view(torch.int32), scores[0, :11111].view(torch.int32))
        assert torch.equal(got_indices[row].sort().values, indices[0].sort().values)


def test_short_rows_give_their_slots_in_order_up_to_the_last_page():
    q, cache, weights, lengths, table = make_inputs([K, 5], 200)
    table += (1 << 25) - 400
    indices = indexer(q, cache[:1].expand(1 << 25, -1), weights, lengths, table, K)
    assert indices[0].tolist() == [64 * page + i for page in table[0, :32].tolist() for i in range(64)]


def test_empty_batches_and_tables():
    assert indexer(*make_inputs([], 200), K).shape == (0, K)
    assert (indexer(*make_inputs([5, 0], 0), K) == -1).all()


def test_more_than_65535_rows_and_a_cache_past_4_gib():
    needs_memory(8)
    q, small, weights, lengths, table = make_inputs([128, 3, 100, 65], 2)
    cache = torch.empty(600000, 64, 132, device="cuda", dtype=torch.uint8)
    cache[-8:], table = small.view(8, 64, 132), table + 600000 - 8
    many = [part.repeat(17500, *[1] * (part.dim() - 1)) for part in (q, weights, lengths, table)]
    indices = indexer(many[0], cache, *many[1:], 50)
    for first in (0, 65536, 69996):
        expect_indexer(indices[first : first + 4], q, cache, weights, lengths, table)


def test_two_streams_share_nothing():
    jobs = [make_inputs([12800, 9000], 200, seed=seed) for seed in range(2)]
    assert same_on_two_streams(lambda *inputs: indexer(*inputs, K), jobs)


def test_compile_has_no_graph_break():
    compiled = torch.compile(lambda *inputs: kernwright.ops.indexer(*inputs, K) + 1, fullgraph=True)
    for rows in (2, 3):
        q, cache, *rest = make_inputs(rows * [9000], 200)
        expect_indexer(compiled(q, cache.view(-1, 64, 1, 132).view(torch.int8), *rest) - 1, q, cache, *rest)


@pytest.mark.parametrize(
    ("position", "change", "words"),
    [
        (0, lambda t: t.bfloat16(), '"q" is bf16; it must be e4m3'),
        (0, lambda t: t[:, :16], '"weights" has heads=64, but "q" has 16'),
        (1, lambda t: t[:, :8192], r'"cache" has the shape \(8, 8192\); it needs \(8, 8448\)'),
        (1, lambda t: t.view(8, 132, 64).mT, 'each page of "cache" must be contiguous'),
        (2, lambda t: t.half(), '"weights" is f16; it must be f32'),
        (3, lambda t: t.cpu(), '"lengths" is not on a GPU'),
        (4, lambda t: t.float(), '"table" is f32; it must be i32'),
        (4, lambda t: t.new_zeros(2, 16385), "width is from 0 to 16384"),
    ],
)
def test_a_wrong_argument_is_named(position, change, words):
    arguments = list(make_inputs([5, 6], 4))
    arguments[position] = change(arguments[position])
    with pytest.raises((TypeError, ValueError), match=words):
        indexer(*arguments, K)
