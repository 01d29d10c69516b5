"""The indexer as engines call it. test_python.py runs this file in a process of its own, on a GPU."""

import math
import os
import random
import sqlite3
from contextlib import closing

import kernwright
import pytest
import torch
from indexer_inputs import I32, Requests, ints, last_positions, slots_of
from torch_support import load_variant, needs_memory, same_on_two_streams

indexer, indexer_unpaged = kernwright.ops.indexer, kernwright.ops.indexer_unpaged
K, MIB = 2048, 1 << 20
WITHOUT_WGMMA = ('target.arch == "sm_90a"', "false")

# Decode, speculation and a prompt in one batch. FEW is scored at once, and MANY is streamed.
SIZES = [9001, 300, 5000, 2049, 7777, 4100]
FEW, MANY = [1, 3, 4, 2, 37, 1], [1, 3, 4, 2, 700, 1]


def check(held, lengths, requests, heads=64, page_size=64, most_length=0, k=K):
    (cache, table), (q, weights) = held.paged(page_size, most_length), held.queries(len(lengths), heads)
    positions = indexer(q, cache, weights, lengths, table, k, requests=requests, positions=True)
    held.expect(positions, q, weights, lengths, requests)


def any_mix(rows, sizes, seed):
    """Runs of any length, in any order, some of which name no request. Neighbours' lengths are unrelated."""
    chance, requests = random.Random(seed), []
    while len(requests) < rows:
        request = chance.choice([*range(len(sizes))] * 3 + [-1, len(sizes), 2**31 - 1, -(2**31)])
        requests += [request] * chance.choice([1, 1, 2, 3, 5, 9, 17, 40])
    sizes = [sizes[r % len(sizes)] for r in requests[:rows]]
    lengths = [min(size, chance.choice([size, chance.randint(0, size), K, K + 1, 0, -5])) for size in sizes]
    return ints(lengths), ints(requests[:rows])


@pytest.mark.parametrize(("heads", "page_size"), [(64, 64), (32, 256), (16, 32), (64, 48)])
@pytest.mark.parametrize("steps", [FEW, MANY], ids=["few", "many"])
def test_decode_speculation_and_a_prompt_in_one_batch(steps, heads, page_size):
    check(Requests(SIZES), *last_positions(SIZES, steps), heads, page_size)


@pytest.mark.parametrize(("rows", "heads", "page_size"), [(60, 64, 64), (500, 64, 64), (3000, 64, 64), (3000, 16, 32)])
def test_requests_in_any_order_repeated_apart_or_outside_the_table(rows, heads, page_size):
    for seed in range(3):
        check(Requests(SIZES), *any_mix(rows, SIZES, seed), heads, page_size, k=[K, 7, 4096][seed])


@pytest.mark.parametrize("steps", [FEW, MANY], ids=["few", "many"])
def test_slots_positions_scores_and_out_agree(steps):
    held, (lengths, requests) = Requests(SIZES), last_positions(SIZES, steps)
    (cache, table), (q, weights) = held.paged(), held.queries(len(lengths))
    inputs = q, cache, weights, lengths, table, K, requests
    positions, scores = indexer(*inputs, positions=True, with_scores=True)
    held.expect(positions, q, weights, lengths, requests, scores)

    buffer = torch.full((len(q) + 2, K + 3), 77, **I32)
    out = buffer[1:-1, 1 : K + 1]
    assert indexer(*inputs, out=out) is out
    assert torch.equal(out.sort().values, slots_of(positions, table, requests).sort().values)
    out.fill_(77)
    assert (buffer == 77).all()

    pair = torch.empty_like(positions), torch.full_like(scores, math.nan)
    assert indexer(*inputs, positions=True, with_scores=True, out=pair) is pair
    assert torch.equal(pair[0], positions) and torch.equal(pair[1], scores)


@pytest.mark.parametrize("steps", [FEW, MANY], ids=["few", "many"])
def test_unpaged_keys(steps):
    held, (lengths, requests) = Requests(SIZES), last_positions(SIZES, steps)
    held.scales[4][::3] *= -1
    (keys, scales, starts), (q, weights) = held.unpaged(), held.queries(len(lengths))
    starts = starts[requests.long()]
    ends = starts + lengths
    starts[0], ends[-1] = -(2**31), 2**31 - 1  # both are clamped to the keys
    inputs = q, keys, scales, weights, starts, ends, K
    positions, scores = indexer_unpaged(*inputs, positions=True, with_scores=True)
    held.expect(positions, q, weights, lengths, requests, scores)
    indices = indexer_unpaged(*inputs, max_length=4000)
    positions = torch.where(indices < 0, -1, indices - starts.clamp(min=0)[:, None])
    held.expect(positions, q, weights, lengths.clamp(max=4000), requests)
    assert (indexer_unpaged(q, keys, scales, weights, ends, starts, K, max_length=4000) == -1).all()


def bits_of(kernel, row, q, *inputs, width, **options):
    scores = torch.full((len(q), width), math.nan, device="cuda")
    indices, _ = kernel(q, *inputs, k=K, scores=scores, **options)
    return scores[row].view(torch.int32), indices[row].sort().values


@pytest.mark.parametrize("edit", [("", ""), WITHOUT_WGMMA], ids=["default", "without_wgmma"])
@pytest.mark.parametrize("heads", [64, 32, 16])
def test_one_query_has_the_same_bits_in_decode_in_speculation_and_in_a_prompt(heads, edit):
    held = Requests([6144, 5000], whole=False)
    held.scales[0][::5] *= -1
    (cache, table), (own_q, own_weights) = held.paged(), held.queries(1, heads)
    cache, length = cache.flatten(1), ints([5555])
    alone = load_variant("indexer", "", edit)
    scores, slots = bits_of(alone, 0, own_q, cache, own_weights, length, table[:1], width=6144)
    exact = held.scores(0, own_q, own_weights)[0, :5555]
    assert (scores.view(torch.float32)[:5555] - exact).abs().max() <= 2e-3 * exact.std()

    scoring = {64: "warpgroups = 2, blocks = 2, tiles = 2", 32: "tiles = 1", 16: "warpgroups = 2, tiles = 1"}[heads]
    shared = load_variant("indexer_paged", f"{scoring}, stages = 2, items = 8, bins = 512", edit)
    for steps, row in (([4, 3], 2), ([45, 1], 39), ([1000, 9], 411)):
        (lengths, requests), (q, weights) = last_positions([6144, 5000], steps), held.queries(sum(steps), heads)
        q[row], weights[row], lengths[row] = own_q[0], own_weights[0], length[0]
        if len(q) != 46:
            got = bits_of(shared, row, q, cache, weights, lengths, table, width=6144, requests=requests)
            assert torch.equal(got[0], scores) and torch.equal(got[1], slots)
        if edit != WITHOUT_WGMMA and len(q) == 46:
            keys, scales, starts = held.unpaged()
            starts = starts[requests.long()]
            inputs = q, keys, scales, weights, starts, starts + lengths, K
            positions, values = indexer_unpaged(*inputs, positions=True, with_scores=True)
            assert torch.equal(slots_of(positions, table, requests)[row].sort().values, slots)
            assert torch.equal(values[row].view(torch.int32), scores[positions[row].long()])


@pytest.mark.parametrize("kind", ["ascending", "descending", "equal", "zeros", "two_values", "clustered", "outliers"])
def test_hostile_scores_in_a_prompt(kind):
    held = Requests([20000])
    ramp, luck = torch.arange(20000, device="cuda") + 1.0, held.scales[0] - 0.5
    held.keys[0][:] = held.keys[0][0].clone()  # so a row's scores are its scales times one number, of either sign
    held.scales[0] = {
        "ascending": ramp,
        "descending": ramp.flip(0),
        "equal": torch.ones_like(ramp),
        "zeros": (luck < 0.02).float(),
        "two_values": 1.0 + (luck < 0.05),
        "clustered": 1 + 1e-3 * luck,
        "outliers": torch.where(luck < 0.004, 1e6 * luck, 1 + 1e-3 * luck),
    }[kind]
    check(held, *last_positions([20000], [900]))


@pytest.mark.parametrize(
    ("sizes", "steps", "heads", "page_size"),
    [
        ([131072], [1500], 16, 256),  # three laps of the workspace
        ([1 << 20, 9000, 1 << 19], [70, 900, 150], 16, 256),  # the largest groups that it must hold
        ([1 << 20, 40000], [1, 1] * 40, 64, 64),  # few rows, none of which share
    ],
)
def test_the_workspace_is_bounded_and_used_again(sizes, steps, heads, page_size):
    needs_memory(6)
    held, (lengths, requests) = Requests(sizes), last_positions(sizes * (len(steps) // len(sizes)), steps)
    requests %= len(sizes)
    (cache, table), (q, weights) = held.paged(page_size, 1 << 20), held.queries(len(lengths), heads)
    out = torch.empty(len(q), K, **I32)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    indexer(q, cache, weights, lengths, table, K, requests=requests, positions=True, out=out)
    assert torch.cuda.max_memory_allocated() - before <= 256 * MIB
    held.expect(out, q, weights, lengths, requests)


def test_a_table_row_for_each_query_is_bounded_too():
    held, (lengths, requests) = Requests([40000, 9000]), last_positions([40000, 9000], [1900, 100])
    (cache, table), (q, weights) = held.paged(64, 163840), held.queries(2000)
    repeated = table[requests.long()]
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    slots = indexer(q, cache, weights, lengths, repeated, K)
    assert torch.cuda.max_memory_allocated() - before <= 256 * MIB + 2 * slots.nbytes
    positions = indexer(q, cache, weights, lengths, table, K, requests=requests, positions=True)
    held.expect(positions, q, weights, lengths, requests)
    assert torch.equal(slots.sort().values, slots_of(positions, table, requests).sort().values)


@pytest.mark.parametrize("rows", [60, 3000])
def test_one_graph_serves_any_mix(rows):
    held, (lengths, requests) = Requests(SIZES), any_mix(rows, SIZES, 0)
    (cache, table), (q, weights) = held.paged(), held.queries(rows)
    inputs, graph = (q, cache, weights, lengths, table, K, requests, True), torch.cuda.CUDAGraph()
    indexer(*inputs)
    with torch.cuda.graph(graph):
        positions = indexer(*inputs)
    everyone = torch.arange(rows, **I32) % len(SIZES)
    decode, idle = (ints(SIZES)[everyone.long()], everyone), (0 * everyone, everyone)
    for mix in (last_positions([9001], [rows]), any_mix(rows, SIZES, 1), idle, decode):
        lengths.copy_(mix[0])
        requests.copy_(mix[1])
        graph.replay()
        held.expect(positions, q, weights, lengths, requests)


@pytest.mark.parametrize("handover", ["ahead", "early", "late"])
def test_lengths_and_a_table_that_the_kernel_before_is_still_writing(handover):
    held, topk, kernel = Requests([20000] * 2), kernwright.load("topk"), kernwright.load("indexer_paged")
    (cache, _), (q, weights), requests = held.paged(), held.queries(6), torch.arange(6, **I32)
    cache, steering = cache.flatten(1), torch.zeros(7, 320, **I32)
    sources = [torch.randn(7, 20000, **held.on) for _ in range(2)]
    ends = ints([20000] + [len(cache)] * 6)  # so the first row holds lengths, and the others pages

    def choose(scores, settle):
        # Top-k lets the next kernel start long before it writes.
        topk(scores, k=320, lengths=ends, sorted=True, indices=steering, variant="overlap=early")
        settle()
        inputs = q, cache, weights, steering[0, :6], steering[1:]
        return kernel(*inputs, k=K, requests=requests, variant=f"handover={handover}")

    wanted, graph = [choose(scores, torch.cuda.synchronize) for scores in sources], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [choose(scores, lambda: None) for scores in sources * 8]
    graph.replay()
    assert not torch.equal(*wanted)
    assert all(torch.equal(got, want) for got, want in zip(results, wanted * 8))


def test_two_streams_of_prompts_share_nothing_and_repeat_their_bits():
    jobs = []
    for seed in range(2):
        held, (lengths, requests) = Requests(SIZES, whole=False, seed=seed), last_positions(SIZES, MANY)
        (cache, table), (q, weights) = held.paged(), held.queries(len(lengths))
        jobs.append((q, cache, weights, lengths, table, K, requests, True))
    assert same_on_two_streams(indexer, jobs)


@pytest.mark.parametrize("steps", [FEW, MANY], ids=["few", "many"])
def test_nan_comes_first_and_a_page_outside_the_cache_last(steps):
    held, (lengths, requests) = Requests(SIZES), last_positions(SIZES, steps)
    held.keys[4][100, 5] = 0x7F
    (cache, table), (q, weights) = held.paged(), held.queries(len(lengths))
    table[4, 3:] = len(cache)
    positions, scores = indexer(q, cache, weights, lengths, table, K, requests, positions=True, with_scores=True)
    positions, scores = positions[requests == 4], scores[requests == 4]
    assert (positions.sort().values == torch.arange(192 - K, 192, device="cuda").clamp(min=-1)).all()
    assert torch.equal(scores.isnan(), positions == 100) and torch.equal(scores == -math.inf, positions == -1)


def test_the_most_rows():
    needs_memory(4)
    held, requests = Requests([300, 129]), torch.arange(1 << 17, **I32) // 3 % 2
    check(held, ints([300, 129])[requests.long()] - torch.arange(1 << 17, **I32) % 90, requests, 16, 32, k=50)


def test_empty_batches_tables_and_keys():
    held, (lengths, requests) = Requests(SIZES), last_positions(SIZES, FEW)
    (cache, table), (q, weights) = held.paged(), held.queries(len(lengths))
    assert indexer(q[:0], cache, weights[:0], lengths[:0], table, K, requests[:0], True).shape == (0, K)
    assert (indexer(q, cache, weights, lengths, table[:0], K, requests, True) == -1).all()
    assert (indexer(q, cache, weights, lengths, table[:, :0], K, requests, True) == -1).all()
    keys, scales, _ = held.unpaged()
    assert (indexer_unpaged(q, keys[:0], scales[:0], weights, 0 * lengths, lengths, K, max_length=4000) == -1).all()


def test_it_takes_what_engines_hold():
    held, (lengths, requests) = Requests(SIZES), last_positions(SIZES, FEW)
    (cache, table), (q, weights) = held.paged(), held.queries(len(lengths))
    layers = torch.stack([cache, 0 * cache], 1).view(torch.int8)
    column = torch.stack([lengths, requests], 1)
    inputs = q, layers[:, 0], weights[..., None], column[:, :1], table.long(), K
    held.expect(indexer(*inputs, requests=column[:, 1].long(), positions=True), q, weights, lengths, requests)


def test_k_that_follows_the_length_costs_few_compiles():
    def count_compiled():
        with closing(sqlite3.connect(os.environ["KERNWRIGHT_DB"])) as db:
            return db.execute("SELECT count(*) FROM cubin").fetchone()[0]

    held = Requests([K])
    (cache, table), (q, weights), lengths = held.paged(), held.queries(1), ints([0])
    slots = slots_of(torch.arange(K, **I32)[None], table, lengths)
    assert indexer(q, cache, weights, lengths, table, K).shape == (1, K)
    before = count_compiled()
    for length in range(1, K + 1):
        chosen = indexer(q, cache, weights, lengths.fill_(length), table[:, : -(-length // 64)], min(K, length))
        assert torch.equal(chosen, slots[:, :length])
    assert count_compiled() - before <= 3


def test_every_k_and_length_runs_one_compiled_graph():
    held = Requests([K + 100])
    (cache, table), (q, weights), requests = held.paged(), held.queries(2), ints([0, 0])

    def choose(q, weights, lengths, seen):
        return indexer(q, cache, weights, lengths, table, min(K, seen.shape[0]), requests=requests, positions=True) + 0

    compiled = torch.compile(choose, fullgraph=True, dynamic=True, backend="aot_eager")
    for number, length in enumerate((3, 2, 77, 512, 2047, K, K + 100)):
        lengths = ints([length, K + 100])
        with torch._dynamo.config.patch(error_on_recompile=number > 0):
            positions = compiled(q, weights, lengths, torch.empty(length))
        assert positions.shape == (2, min(K, length))
        held.expect(positions, q, weights, lengths, requests)


def test_compile_follows_out_and_with_scores():
    held, (lengths, requests) = Requests(SIZES), last_positions(SIZES, FEW)
    (cache, table), (q, weights), (keys, scales, starts) = held.paged(), held.queries(len(lengths)), held.unpaged()
    starts, out = starts[requests.long()], torch.empty(len(q), K, **I32)

    @torch.compile(fullgraph=True, backend="aot_eager")
    def both():
        indexer(q, cache, weights, lengths, table, K, requests=requests, positions=True, out=out)
        return indexer_unpaged(q, keys, scales, weights, starts, starts + lengths, K, positions=True, with_scores=True)

    positions, scores = both()
    held.expect(out, q, weights, lengths, requests)
    held.expect(positions, q, weights, lengths, requests, scores)
    results = torch.library.opcheck(
        indexer,
        (q.view(torch.uint8).view(q.dtype), cache, weights, lengths, table, K, requests, True),
        test_utils="test_faketensor",
    )
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("requests", lambda t: t[1:], '"requests" has rows=47, but "q" has 48'),
        ("requests", lambda t: t.float(), '"requests" is f32; it must be i32'),
        ("requests", lambda t: t.cpu(), '"requests" is not on a GPU'),
        ("requests", lambda t: None, '"table" has 6 rows and "q" has 48'),
        ("cache", lambda t: t[:, :40], "page_size=40 is not allowed"),
        ("table", lambda t: t.new_zeros(6, 16385), "the limit is 1048576 slots"),
        ("cache", lambda t: t[:1].expand((1 << 25) + 1, -1, -1, -1), "the limit is 2147483648 slots"),
        ("k", lambda k: 4097, "k is from 1 to 4096"),
        ("out", lambda t: t[:, 1:], '"indices" has k=2047'),
        ("out", lambda t: (t, t), '"out" must be one tensor'),
    ],
)
def test_a_wrong_argument_is_named(name, change, words):
    held, (lengths, requests) = Requests(SIZES), last_positions(SIZES, FEW)
    (cache, table), (q, weights) = held.paged(), held.queries(48)
    arguments = {"cache": cache, "weights": weights, "lengths": lengths, "table": table, "k": K, "requests": requests}
    arguments["out"] = torch.empty(48, K, **I32) if name == "out" else None
    arguments[name] = change(arguments[name])
    with pytest.raises((TypeError, ValueError), match=words):
        indexer(q, **arguments)
