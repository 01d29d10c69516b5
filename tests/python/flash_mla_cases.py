"""kernwright.flash_mla against a plain reference, and against FlashMLA itself where that is at hand."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
import torch
from attention_inputs import (
    Dice,
    assert_logs_close,
    assert_rows_close,
    attention,
    for_empty_rows,
    make_keys,
    make_sink,
    spread,
)
from kernwright.flash_mla import flash_mla_sparse_fwd, flash_mla_with_kvcache, get_mla_metadata

SCALE, CASES_EACH = 0.07, 24

# Batches and steps that fall in one bucket, so that a kind of case compiles once.
ONE, FEW = [(1, 1)], [(6, 1), (3, 2), (2, 3), (5, 1), (1, 6)]
SOME, MANY = [(64, 1), (30, 2), (19, 3), (15, 4)], [(321, 1), (148, 2), (99, 3)]


class List(NamedTuple):
    slot_bytes: int
    widths: range
    has_lengths: bool = False


class Kind(NamedTuple):
    heads: int
    batches: list
    lists: list
    has_sink: bool = False
    width: int = 512


TINY, WINDOW, POOLED, WIDE = range(65), range(97, 129), range(513, 769), range(1537, 2049)
DECODE = [
    Kind(1, FEW, [List(584, TINY)]),
    Kind(8, FEW, [List(584, WINDOW), List(584, POOLED, True)], True),
    Kind(16, SOME, [List(528, WINDOW, True), List(288, POOLED)], True),
    Kind(13, MANY, [List(288, TINY, True), List(584, TINY, True)]),
    Kind(24, ONE, [List(528, WIDE)], True),
    Kind(16, SOME, [List(656, POOLED, True)], True, 576),
    Kind(5, FEW, [List(656, TINY), List(656, WINDOW)], False, 576),
    Kind(32, FEW, [List(288, POOLED)]),
    Kind(64, FEW, [List(584, WINDOW), List(584, POOLED)], True),
    Kind(64, SOME, [List(528, TINY, True), List(288, POOLED, True)], True),
    Kind(40, MANY, [List(528, WINDOW), List(528, TINY)]),
    Kind(128, MANY, [List(584, TINY, True), List(584, WINDOW, True)], True),
    Kind(100, SOME, [List(584, POOLED, True)]),
    Kind(128, FEW, [List(656, WIDE)], True, 576),
    Kind(64, MANY, [List(656, WINDOW)], False, 576),
    Kind(16, FEW, [List(0, WINDOW, True)], True, 576),
]
PREFILL = [
    Kind(8, [(1, 1)], [List(0, WIDE)], True, 576),
    Kind(16, [(300, 1), (500, 1)], [List(0, WINDOW, True)], True),
    Kind(3, [(62, 1), (53, 1)], [List(0, TINY, True)], False, 576),
    Kind(64, [(62, 1), (64, 1)], [List(0, POOLED, True)], True),
    Kind(128, [(213, 1), (256, 1)], [List(0, WINDOW)], True, 576),
    Kind(70, [(5, 1), (6, 1)], [List(0, POOLED)]),
]


def make_case(kind, seed, page_size=None):
    dice = Dice(seed)
    batch, steps = dice.pick(*kind.batches)
    lists = [
        make_keys(dice, slot_bytes, kind.width, batch, steps, dice.pick(*widths), has_lengths, page_size)
        for slot_bytes, widths, has_lengths in kind.lists
    ]
    q = dice.normal(batch, steps, kind.heads, kind.width).bfloat16()
    q = spread(q, 64) if dice.pick(True, False) else q
    out = spread(q.new_full((batch, steps, kind.heads, 512), torch.nan), 8) if dice.pick(True, False) else None
    return q, lists, make_sink(dice, kind.heads) if kind.has_sink else None, out


def decode(q, lists, sink, **options):
    first, *extra = lists
    if extra:
        options |= {"extra_k_cache": extra[0].cache, "extra_indices_in_kvcache": extra[0].indices}
        options["extra_topk_length"] = extra[0].lengths
    metadata, splits = get_mla_metadata()
    required = (q, first.cache, None, None, 512, metadata, splits, SCALE, False, first.cache.element_size() == 1)
    return flash_mla_with_kvcache(*required, first.indices, sink, topk_length=first.lengths, **options)


def check_decode(kind, seed):
    q, lists, sink, given = make_case(kind, seed)
    out, lse = decode(q, lists, sink, out=given)
    want, want_lse, _ = attention(q, lists, SCALE, sink)
    assert given is None or out is given
    assert_rows_close(out, want)
    assert_logs_close(lse, for_empty_rows(want_lse).mT)


def check_prefill(kind, seed):
    q, (keys,), sink, given = make_case(kind, seed, page_size=1)
    given = None if given is None else given[:, 0]
    out, largest, lse = flash_mla_sparse_fwd(
        q[:, 0], keys.cache[:, 0], keys.indices, SCALE, 512, sink, keys.lengths, given
    )
    want, want_lse, want_largest = (result[:, 0] for result in attention(q, [keys], SCALE, sink))
    assert given is None or out is given
    assert_rows_close(out, want)
    assert_logs_close(lse, for_empty_rows(want_lse))
    assert_logs_close(largest, want_largest)


def on_threads(work, kinds):
    """Compiling takes most of the time."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [failure for failures in pool.map(work, range(len(kinds)), kinds) for failure in failures]


@pytest.mark.parametrize(
    ("check", "kinds"), [(check_decode, DECODE), (check_prefill, PREFILL)], ids=["decode", "prefill"]
)
def test_seeded_cases(check, kinds):
    def failures(number, kind):
        for seed in range(1000 * number, 1000 * number + CASES_EACH):
            try:
                check(kind, seed)
            except AssertionError as error:
                return [f"{kind}, seed {seed}: {error}"]
        return []

    assert CASES_EACH * (len(DECODE) + len(PREFILL)) >= 500
    assert on_threads(failures, kinds) == []


def test_a_row_has_the_same_bits_in_any_batch():
    kinds = [Kind(heads, [(150, 2)], lists, True, width) for heads in (16, 64) for lists, width in (
        ([List(656, WIDE, True)], 576), ([List(528, WINDOW), List(288, POOLED)], 512))]  # fmt: skip

    def failures(seed, kind):
        q, lists, sink, _ = make_case(kind, seed)
        whole = decode(q, lists, sink, enable_batch_invariant=True)
        assert_rows_close(whole[0], attention(q, lists, SCALE, sink)[0])
        for some in (slice(7, 8), slice(20, 52)):
            part = decode(q[some], [keys.of(some) for keys in lists], sink, enable_batch_invariant=True)
            if not all(torch.equal(few, many[some]) for few, many in zip(part, whole)):
                return [f"{kind}, {some}"]
        return []

    assert on_threads(failures, kinds) == []


def test_the_conventions_cost_no_other_launch_and_a_graph_holds_the_call():
    q, lists, sink, _ = make_case(DECODE[1], 1)
    decode(q, lists, sink)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        decode(q, lists, sink)
        torch.cuda.synchronize()
    launched = {event.name for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA}
    assert "sparse_attention" in launched and launched <= {"sparse_attention", "sparse_attention_merge"}

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out, _ = decode(q, lists, sink)
    lists[1].lengths //= 2
    graph.replay()
    assert_rows_close(out, attention(q, lists, SCALE, sink)[0])


def test_an_empty_cache_or_batch_is_as_if_absent():
    q, (first, extra), sink, _ = make_case(Kind(1, FEW, [List(584, range(64, 65))] * 2), 2)
    extra.cache = extra.cache[:0]
    for lists in ([first, extra], [extra, first]):
        assert torch.equal(decode(q, lists, sink)[0], decode(q, [first], sink)[0])
    assert [result.shape for result in decode(q[:0], [first.of(slice(0))], sink)] == [
        (0, *q.shape[1:]),
        (0, 1, q.shape[1]),
    ]


def test_it_agrees_with_flashmla():
    from benchmark import peers

    if not (theirs := peers.flashmla()):
        pytest.skip("needs FlashMLA in KERNWRIGHT_PEERS")

    def agree(ours, wanted, tolerances):
        for got, want, (atol, rtol) in zip(ours, wanted, tolerances):
            torch.testing.assert_close(got.float(), want.float(), atol=atol, rtol=rtol)

    def as_it_needs(keys):  # it takes only -1 for no key, lengths within the row, and pages at multiples of 576 bytes
        keys.indices = keys.indices.where((keys.indices >= 0) & (keys.indices < len(keys.values)), -1)
        keys.lengths = None if keys.lengths is None else keys.lengths.clamp(0, keys.indices.shape[-1])
        if keys.cache.shape[-1] == 584:
            size = keys.cache[0].numel()
            padded = torch.nn.functional.pad(keys.cache.flatten(1), (0, -size % 576))
            keys.cache = padded[:, :size].unflatten(1, keys.cache.shape[1:])
        else:
            keys.cache = keys.cache.clone(memory_format=torch.contiguous_format)
        if keys.cache.shape[-1] == 656:  # it rounds each scale to bfloat16, so cut them to that
            keys.cache[..., 512:528].unflatten(-1, (4, 4))[..., :2] = 0
        return keys

    exact = {TINY: 64, WINDOW: 128, POOLED: 640, WIDE: 2048}
    for seed, kind in enumerate([DECODE[8], DECODE[11], DECODE[13], DECODE[14], PREFILL[3], PREFILL[4]] * 3):
        kind = kind._replace(lists=[one._replace(widths=[exact[one.widths]]) for one in kind.lists])
        is_prefill = kind.lists[0].slot_bytes == 0
        q, lists, sink, _ = make_case(kind, seed, page_size=1 if is_prefill else 64 if kind.width == 576 else None)
        first, *extra = lists = [as_it_needs(keys) for keys in lists]
        if is_prefill:
            first.cache.nan_to_num_()
            arguments = (q[:, 0], first.cache[:, 0], first.indices, SCALE, 512, sink, first.lengths)
            agree(
                flash_mla_sparse_fwd(*arguments),
                theirs.sparse_prefill_fwd(*arguments, None),
                [(3e-2, 2e-2), *[(1e-4, 1e-4)] * 2],
            )
        else:
            second = (extra[0].cache, extra[0].indices, extra[0].lengths) if extra else (None,) * 3
            wanted = theirs.sparse_decode_fwd(
                q, first.cache, first.indices, first.lengths, sink, None, None, *second, 512, SCALE
            )
            agree(decode(q, lists, sink), wanted, [(3e-2, 2e-2), (2e-2, 2e-3)])
