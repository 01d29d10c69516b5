"""Quantizing the indexer's keys and queries. test_python.py runs this file in a process of its own, on a GPU."""

import math

import kernwright
import pytest
import torch
from benchmark import reference
from torch_support import load_variant, needs_memory

store, quantize = kernwright.ops.store_indexer_keys, kernwright.ops.quantize_indexer_queries
F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def same_bits(got, want):
    return got.shape == want.shape and torch.equal(got.view(torch.uint8), want.view(torch.uint8))


def random_bytes(*shape):
    return torch.randint(256, shape, device="cuda", dtype=torch.uint8)


def hard_vectors(count, dtype):
    """Zeros, any bits, every size, codes' midpoints, and largest values at and beside 448 times a power of two."""
    sizes = torch.randint(-30, 6 if dtype == F16 else 119, (count, 1), device="cuda").float().exp2()
    vectors = torch.randn(count, 128, device="cuda")
    vectors[1::4] = torch.randint(-64, 64, vectors[1::4].shape, device="cuda") / 2
    steps = torch.randint(-1, 40, (len(vectors[1::4]),), device="cuda").clamp(max=2 if dtype != F32 else 40)
    vectors[1::4, 77] = -448 * (1 + torch.finfo(dtype).eps * steps)
    vectors[1::8, 77] = 448
    vectors = (vectors * sizes).to(dtype)
    vectors[2::8] = random_bytes(len(vectors[2::8]), 128 * dtype.itemsize).view(dtype)
    vectors[0], vectors[3], vectors[4, 5], vectors[6, 127], vectors[7, 0] = 0, -0.0, math.nan, math.inf, -math.inf
    return vectors


@pytest.mark.parametrize(
    ("page_size", "dtype", "slot_type", "power_of_two"),
    [
        (64, BF16, torch.int64, True),
        (32, F16, torch.int32, True),
        (256, F32, torch.int32, True),
        (128, BF16, torch.int32, False),
        (48, F32, torch.int64, False),
    ],
)
def test_stored_keys_have_the_references_bits(page_size, dtype, slot_type, power_of_two):
    keys, order = hard_vectors(40 * page_size, dtype), torch.randperm(40 * page_size, device="cuda")
    cache = random_bytes(40, page_size, 1, 132)
    store(keys[order], cache, order.to(slot_type), power_of_two)
    assert same_bits(cache.flatten(1), reference.pack_indexer_keys(keys.view(40, page_size, 128), power_of_two))


def test_only_the_named_slots_of_padded_pages_change():
    layers = random_bytes(3, 2, 64 * 132 + 16)
    want, keys = layers.clone(), torch.randn(7, 192, device="cuda", dtype=BF16)[:, 64:]
    slots = torch.tensor([-1, 191, 192, 2**32, 64, -(2**63), 5], device="cuda")
    store(keys, layers[:, 1, :-16].view(torch.float8_e4m3fn), slots)
    codes, scales = reference.quantize_vectors(keys)
    for token, page, place in [(1, 2, 63), (4, 1, 0), (6, 0, 5)]:
        want[page, 1, 128 * place :][:128] = codes[token].view(torch.uint8)
        want[page, 1, 8192 + 4 * place :][:4] = scales[token, None].view(torch.uint8)
    assert torch.equal(layers, want)


@pytest.mark.parametrize(
    ("heads", "dtype", "weight_type", "power_of_two", "variant"),
    [
        (64, BF16, F32, True, "each = 1"),
        (32, F16, F16, True, "each = 4, threads = 64"),
        (16, F32, BF16, True, "each = 2"),
        (3, BF16, BF16, False, "each = 4"),
    ],
)
def test_queries_and_weights_have_the_references_bits(heads, dtype, weight_type, power_of_two, variant):
    q = hard_vectors(101 * heads, dtype).view(101, heads, 128)
    weights = torch.randn(101, heads, device="cuda").to(weight_type)
    kernel = load_variant("quantize_indexer_queries", variant)
    codes, folded = kernel(q, 0.3, weights=weights, power_of_two=power_of_two)
    want_codes, scales = reference.quantize_vectors(q, power_of_two)
    assert same_bits(codes, want_codes) and same_bits(folded, weights * scales * 0.3)


def test_queries_and_weights_may_be_views_of_one_projection():
    projected = torch.randn(9, 4 * 192 + 8, device="cuda", dtype=BF16)
    q, weights = projected[:, :768].unflatten(1, (4, 192))[..., 64:], projected[:, 769:773]
    want_codes, scales = reference.quantize_vectors(q)
    assert all(map(same_bits, quantize(q, weights), (want_codes, weights * scales)))
    assert all(map(same_bits, quantize(q), (want_codes, scales)))


def test_the_indexer_finds_the_keys_that_match_a_query():
    keys, q = torch.randn(256, 128, device="cuda", dtype=BF16), torch.randn(1, 64, 128, device="cuda", dtype=BF16)
    keys[[7, 100, 201]] = 50 * q[0, 5]
    q[0, 5] /= 1000
    weights, cache = torch.full((1, 64), -1e-6, device="cuda"), random_bytes(4, 64, 132)
    weights[0, 5] = 1
    store(keys, cache, torch.arange(256, device="cuda"))
    codes, folded = quantize(q, weights, 128**-0.5)
    table = torch.arange(4, device="cuda", dtype=torch.int32)[None]
    slots = kernwright.ops.indexer(codes, cache, folded, table.new_tensor([256]), table, 3)
    assert sorted(slots[0].tolist()) == [7, 100, 201]


def test_no_tokens():
    q, cache = torch.empty(0, 64, 128, device="cuda", dtype=BF16), random_bytes(1, 64, 132)
    assert [part.shape for part in quantize(q)] == [(0, 64, 128), (0, 64)]
    before = cache.clone()
    store(q[:, 0], cache, torch.empty(0, device="cuda", dtype=torch.int64))
    assert torch.equal(cache, before)


def test_offsets_past_2_to_the_32():
    needs_memory(14)
    q = torch.empty(270000, 128, 128, device="cuda", dtype=BF16)
    q[-1].normal_()
    codes, scales = quantize(q)
    assert all(map(same_bits, (codes[-1], scales[-1]), reference.quantize_vectors(q[-1])))
    cache = codes.view(torch.uint8).flatten()[: 520000 * 8448].view(520000, 8448)
    store(q[-1, :64], cache, torch.arange(64, device="cuda") + 64 * 519999)
    assert same_bits(cache[-1:], reference.pack_indexer_keys(q[-1:, :64]))


def test_opcheck_compile_and_a_graph():
    keys, q = hard_vectors(32, BF16).nan_to_num(0, 0, 0), torch.randn(5, 16, 128, device="cuda", dtype=BF16)
    cache, slots, weights = random_bytes(1, 32, 132), torch.arange(32, device="cuda"), q[..., 0].float()
    assert set(torch.library.opcheck(store, (keys, cache.clone(), slots)).values()) == {"SUCCESS"}

    @torch.compile(fullgraph=True)
    def step():
        store(keys, cache, slots)
        return quantize(q, weights, 0.5)

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    keys.normal_()
    q.normal_()
    graph.replay()
    codes, scales = reference.quantize_vectors(q)
    assert all(map(same_bits, result, (codes, weights * scales * 0.5)))
    assert same_bits(cache.flatten(1), reference.pack_indexer_keys(keys[None]))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda q, cache, slots: store(q[:, 0].double(), cache, slots), '"keys" is f64'),
        (lambda q, cache, slots: store(q[:, 0, :64], cache, slots), '"keys" has the shape'),
        (lambda q, cache, slots: store(q[:, 0], cache[:, :8], slots), "page_size=8 is not allowed"),
        (lambda q, cache, slots: store(q[:, 0], cache[..., :128], slots), 'each page of "cache" must be contiguous'),
        (lambda q, cache, slots: store(q[:, 0], cache.flatten(1)[:, :8192], slots), '"cache" has the shape'),
        (lambda q, cache, slots: store(q[:, 0], cache, slots[:2]), '"slots" has tokens=2, but "keys" has 3'),
        (lambda q, cache, slots: store(q[:, 0], cache, slots.cpu()), '"slots" is not on a GPU'),
        (lambda q, cache, slots: store(q.flatten(1)[:, 1:129], cache, slots), '"keys"'),
        (lambda q, cache, slots: quantize(q[0]), '"q" has 2 axes; it needs 3'),
        (lambda q, cache, slots: quantize(q, q[:, :2, 0].contiguous()), '"weights" has heads=2, but "q" has 4'),
        (lambda q, cache, slots: quantize(q, q[..., 0].int()), '"weights" is i32'),
    ],
)
def test_a_wrong_argument_is_named(call, words):
    q, slots = torch.randn(3, 4, 128, device="cuda", dtype=BF16), torch.arange(3, device="cuda")
    with pytest.raises((TypeError, ValueError), match=words):
        call(q, random_bytes(2, 64, 132), slots)
