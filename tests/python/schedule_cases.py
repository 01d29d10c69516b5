"""The planned schedules, on shapes whose default variants have them: see tests/cli/test_attention_defaults.py."""

import pytest
import torch
from attention_inputs import I32, Dice, Keys, assert_logs_close, assert_rows_close, attention, pack
from kernwright import ops

SCALE, PAGES, SLOTS = 0.07, 400, 400 * 64
# bytes of a slot, tokens, heads, topk
BALANCED = [(0, 150, 16, 2048), (0, 101, 128, 1024), (656, 150, 8, 2048), (656, 101, 128, 1024), (584, 150, 64, 1024)]
UNITED = [(0, 603, 16, 512), (0, 603, 5, 512), (656, 603, 8, 512), (528, 603, 32, 512)]


def make(slot_bytes, tokens, heads, topk):
    dice, width = Dice(tokens + heads), 576 if slot_bytes in (0, 656) else 512
    cache, values = pack(slot_bytes, dice.normal(PAGES, 64, width).bfloat16())
    keys = Keys(cache, values.flatten(0, 1), torch.zeros(tokens, 1, topk, **I32), torch.full((tokens,), topk, **I32))
    q = dice.normal(tokens, heads, width).bfloat16()

    def call():
        options = {"lengths": keys.lengths, "natural_log": True}
        if slot_bytes:
            return ops.sparse_attention_fp8(q, cache, keys.indices, SCALE, **options)
        return ops.sparse_attention(
            *q.split([512, 64], -1), *cache.split([512, 64], -1), keys.indices, SCALE, **options
        )

    return dice, q, keys, call


def drawn_from(dice, pool, tokens, topk):
    """Distinct slots in each row, from the first `pool`."""
    return dice.normal(tokens, 1, pool).topk(topk).indices.int()


def batches(dice, tokens, topk):
    """(indices, lengths) that one graph must all serve."""
    full, row = torch.full((tokens,), topk, **I32), torch.arange(tokens, **I32)
    alike, unrelated = drawn_from(dice, topk * 5 // 4, tokens, topk), drawn_from(dice, SLOTS, tokens, topk)
    yield alike, full
    yield unrelated, full
    yield torch.where(row[:, None, None] // 24 % 2 == 0, alike, unrelated), dice.integers(-9, 2 * topk, tokens)
    yield alike, full * 0
    yield alike, full * (row == tokens // 3)
    yield alike, row % 3
    yield alike.masked_fill(dice.normal(tokens, 1, topk) > 0, -1), full
    yield dice.integers(0, topk, tokens, 1, topk), full  # most slots are named twice, by some tokens and not by others


@pytest.mark.parametrize("shape", BALANCED + UNITED)
def test_one_graph_serves_any_rows_and_repeats_its_bits(shape):
    dice, q, keys, call = make(*shape)
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out, lse = call()
    for indices, lengths in batches(dice, shape[1], shape[3]):
        keys.indices.copy_(indices)
        keys.lengths.copy_(lengths)
        out.fill_(torch.nan)
        graph.replay()
        want, want_lse, _ = attention(q[:, None], [keys], SCALE)
        assert_rows_close(out, want[:, 0])
        assert_logs_close(lse, want_lse[:, 0])
        assert all(map(torch.equal, (out, lse), call()))


@pytest.mark.parametrize("shape", UNITED)
def test_what_is_not_finite_stays_with_the_token_that_names_it(shape):
    slot_bytes, tokens, _, topk = shape
    dice, q, keys, call = make(*shape)
    keys.indices.copy_(drawn_from(dice, topk * 5 // 4, tokens, topk))
    spoilt = torch.arange(tokens, device="cuda") % 7 == 3
    keys.indices[spoilt, 0, topk // 3] = SLOTS - 1
    clean, _ = call()

    key = keys.cache[-1, -1, 0]
    key[77] = 0x7F if slot_bytes else -torch.inf
    q[5, 0, 0], spoilt[5] = torch.nan, True
    out, _ = call()
    assert torch.equal(out[~spoilt], clean[~spoilt])
    assert out[spoilt].isnan().flatten(1).any(1).all()


@pytest.mark.parametrize("shape", [BALANCED[1], UNITED[2]])
def test_calls_that_share_the_gpu_give_what_each_gives_alone(shape):
    """Their blocks cannot all be resident at once, and some wait for others' pieces."""
    calls = []
    for more in range(3):
        dice, _, keys, call = make(shape[0], shape[1] + more, *shape[2:])
        keys.indices.copy_(drawn_from(dice, 2 * shape[3], shape[1] + more, shape[3]))
        calls.append((call, call()[0], torch.cuda.Stream(priority=-(more % 2))))
    torch.cuda.synchronize()
    results = []
    for call, alone, stream in calls * 20:
        with torch.cuda.stream(stream):
            results.append((call()[0], alone))
    torch.cuda.synchronize()
    assert all(torch.equal(*pair) for pair in results)
