"""Our own operators on every cache format: writing and reading it, with any page size, index width and layout."""

import math
import os
import sqlite3
from contextlib import closing

import pytest
import torch
from attention_inputs import (
    Dice,
    assert_logs_close,
    assert_rows_close,
    attention,
    make_keys,
    make_sink,
    pack,
    spread,
    with_page_gaps,
)
from benchmark import formats
from kernwright import ops

SCALE = 0.07


def check(result, q, lists, sink=None):
    want, lse, _ = attention(q[:, None], lists, SCALE, sink)
    assert_rows_close(result[0], want[:, 0])
    lse = lse if sink is None else torch.maximum(lse, sink.double()).where(sink.isinf(), lse.logaddexp(sink.double()))
    assert_logs_close(result[1], lse[:, 0])


@pytest.mark.parametrize(("slot_bytes", "page_size"), [(584, 53), (584, 64), (528, 2), (288, 576)])
def test_the_writer_gives_the_engines_bytes(slot_bytes, page_size):
    dice = Dice(slot_bytes)
    values = (dice.normal(4, page_size, 32, 16) * (4 * dice.normal(4, page_size, 32, 1)).exp2()).flatten(2).bfloat16()
    values[0, 0], values[0, 1, :64], values[1, 0, 64:128] = 0, 448, 1e-6
    wanted, _ = pack(slot_bytes, values)
    cache = with_page_gaps(torch.zeros_like(wanted), 8)
    slots = torch.randperm(4 * page_size, device="cuda")
    tokens = values.flatten(0, 1)[slots]
    ops.store_fp8_cache(tokens.repeat(2, 1), None, cache, torch.cat([slots, slots - 4 * page_size]))
    assert torch.equal(cache, wanted)


def test_the_656_byte_writer_rounds_scales_up_on_request():
    values = Dice(1).normal(3, 5, 576).bfloat16()
    cache, tokens = torch.zeros(3, 5, 656, device="cuda", dtype=torch.uint8), values.flatten(0, 1)
    ops.store_fp8_cache(tokens[:, :512], tokens[:, 512:], cache, torch.arange(15, device="cuda"), power_of_two=True)
    codes, scales, _ = formats.e4m3_groups(values[..., :512], 128)
    assert torch.equal(cache, torch.cat([formats.as_bytes(part) for part in (codes, scales, values[..., 512:])], -1))


@pytest.mark.parametrize("slot_bytes", [584, 528, 288])
def test_what_is_not_finite_in_a_named_slot_reaches_the_result(slot_bytes):
    tokens = torch.ones(3, 512, device="cuda", dtype=torch.bfloat16)
    tokens[1, 5], tokens[2, 300] = torch.nan, torch.inf
    cache, slots = torch.zeros(1, 3, slot_bytes, device="cuda", dtype=torch.uint8), torch.arange(3, device="cuda")
    ops.store_fp8_cache(tokens, None, cache, slots)
    out, _ = ops.sparse_attention_fp8(tokens[:1, None].expand(3, 1, 512), cache, slots[:, None], SCALE)
    assert out.isnan().any(-1)[:, 0].tolist() == [False, True, True]


def test_two_caches_and_a_sink_that_is_part_of_lse():
    dice = Dice(2)
    first, extra = make_keys(dice, 528, 512, 6, 1, 100), make_keys(dice, 288, 512, 6, 1, 70, True)
    q, sink = dice.normal(6, 20, 512).bfloat16(), make_sink(dice, 20)
    more = {"extra_cache": extra.cache, "extra_indices": extra.indices, "extra_lengths": extra.lengths}
    result = ops.sparse_attention_fp8(q, first.cache, first.indices, SCALE, sink=sink, natural_log=True, **more)
    check(result, q, [first, extra], sink)


@pytest.mark.parametrize("heads", [16, 64])
def test_a_sink_of_any_size_with_the_page_size_compiled_in(heads):
    dice = Dice(heads)
    keys, q, sink = (
        make_keys(dice, 0, 576, 64, 1, 512, page_size=64),
        dice.normal(64, heads, 576).bfloat16(),
        make_sink(dice, heads),
    )
    parts = (*q.split([512, 64], -1), *keys.cache.split([512, 64], -1))
    check(ops.sparse_attention(*parts, keys.indices, SCALE, sink=sink, natural_log=True), q, [keys], sink)


@pytest.mark.parametrize("pad", [None, 8])
def test_out_and_the_querys_two_parts(pad):
    dice = Dice(3)
    keys, q = make_keys(dice, 656, 576, 6, 1, 512, page_size=64), dice.normal(6, 16, 576).bfloat16()
    keys.cache = keys.cache.contiguous().clone()
    out = q.new_full((6, 16, 512), torch.nan)
    out = spread(out, pad) if pad else out
    parts = {"q": q[..., :512].contiguous(), "q_pe": q[..., 512:].contiguous()} if pad else {"q": q}

    def call(out):
        return ops.sparse_attention_fp8(**parts, cache=keys.cache, indices=keys.indices, sm_scale=SCALE, out=out)

    result = call(out)
    assert result[0] is out
    check((out, result[1] * math.log(2)), q, [keys])
    first = out.clone()
    torch.compile(call, fullgraph=True, backend="aot_eager")(out.zero_())
    assert torch.equal(out, first)


def test_padding_a_batch_invariant_row_changes_no_bit():
    dice = Dice(4)
    keys, q = make_keys(dice, 0, 512, 40, 1, 100), dice.normal(40, 8, 512).bfloat16()
    padded = torch.nn.functional.pad(keys.indices, (0, 1948), value=-1)
    alone = ops.sparse_attention(q[3:4], None, keys.cache, None, keys.indices[3:4], SCALE, batch_invariant=True)
    batch = ops.sparse_attention(q, None, keys.cache, None, padded, SCALE, batch_invariant=True)
    check((batch[0], batch[1] * math.log(2)), q, [keys])
    assert all(torch.equal(one, many[3:4]) for one, many in zip(alone, batch))


def test_every_index_width_costs_at_most_12_compiles():
    def cubins():
        with closing(sqlite3.connect(os.environ["KERNWRIGHT_DB"])) as database:
            return database.execute("SELECT count(*) FROM cubin").fetchone()[0]

    dice = Dice(5)
    keys, q = make_keys(dice, 0, 512, 2, 1, 2048, page_size=64), dice.normal(2, 4, 512).bfloat16()
    indices = keys.indices
    ops.sparse_attention(q, None, keys.cache, None, indices, SCALE)
    before = cubins() - 1
    for width in range(1, 2049):
        keys.indices = indices[..., :width]
        result = ops.sparse_attention(q, None, keys.cache, None, keys.indices, SCALE, natural_log=False)
        if width % 37 == 1:
            check((result[0], result[1] * math.log(2)), q, [keys])
    assert 3 <= cubins() - before <= 12
