"""Small arguments as engines hold them. These need PyTorch, and no GPU."""

import pytest
import torch
from kernwright import ops
from kernwright._arguments import as_float32, as_int32, dense

MOST = 2**31 - 1


def meta(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def test_what_is_ready_is_not_copied():
    table = torch.arange(24, dtype=torch.int32).view(4, 6)
    assert as_int32(table, 2) is table
    for view in (table[:, :3], table[:, None], table[None], table[:1].expand(4, 6)):
        assert as_int32(view, 2).data_ptr() == table.data_ptr()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.int16, torch.uint8, torch.uint32, torch.uint64])
def test_any_integer_type_and_layout(dtype):
    numbers = torch.arange(24).view(4, 6)
    for pick, rank, want in [
        (lambda t: t[:, 2], 1, numbers[:, 2]),
        (lambda t: t[:, 2:3], 1, numbers[:, 2]),
        (lambda t: t[:1, :1], 1, numbers[0, :1]),
        (lambda t: t[0, 3].expand(5), 1, torch.full((5,), 3)),
        (lambda t: t.T, 2, numbers.T),
        (lambda t: t[:, None, ::2], 2, numbers[:, ::2]),
        (lambda t: t[:, None, :1], 2, numbers[:, :1]),
        (lambda t: t[:1, None], 2, numbers[:1]),
        (lambda t: t[:0, None], 2, numbers[:0]),
    ]:
        got = as_int32(pick(numbers.to(dtype)), rank)
        assert got.dtype == torch.int32 and torch.equal(got, want)
        assert got.shape[-1] == 1 or got.stride(-1) == 1


def test_wide_values_do_not_wrap_into_valid_slots():
    wide = torch.tensor([2**32 + 5, 5 - 2**32, 2**31, -1, 7, -(2**63)])
    assert as_int32(wide, 1).tolist() == [MOST, -MOST - 1, MOST, -1, 7, -MOST - 1]
    assert as_int32(wide.view(torch.uint64), 1).tolist() == [MOST, MOST, MOST, MOST, 7, MOST]
    assert as_int32(torch.tensor([-1, 7], dtype=torch.int32).view(torch.uint32), 1).tolist() == [MOST, 7]


def test_floats_become_dense_float32():
    given = torch.arange(8.0).bfloat16().view(4, 2)[:, :1]
    got = as_float32(given, 1)
    assert got.dtype == torch.float32 and got.is_contiguous() and got.tolist() == [0, 2, 4, 6]


def test_alignment_is_that_of_the_address():
    shifted = torch.from_dlpack(torch.arange(18.0)[2:])
    assert shifted.storage_offset() == 0 and shifted.data_ptr() % 16 == 8
    assert dense(shifted).data_ptr() % 16 == 0 and torch.equal(dense(shifted), shifted)
    assert dense(shifted, 8) is shifted


def test_attention_takes_them():
    q, cache, packed = meta(5, 16, 576), meta(8, 64, 1, 576), meta(8, 64, 1, 656, dtype=torch.float8_e4m3fn)
    indices, lengths, sink = meta(5, 1, 128, dtype=torch.int64), meta(5, 1, dtype=torch.int64), meta(16)
    parts = (q[..., :512], q[..., 512:], cache[..., :512], cache[..., 512:])
    assert ops.sparse_attention(*parts, indices, 0.1, lengths, sink)[0].shape == (5, 16, 512)
    assert ops.sparse_attention_fp8(q, packed, indices, 0.1, lengths, sink)[1].shape == (5, 16)
    for slots in (lengths, lengths.short()):
        assert ops.store_fp8_cache(meta(5, 512), meta(5, 1, 64), packed, slots) is None


@pytest.mark.parametrize(
    ("indices", "words"),
    [
        (meta(5, 128, dtype=torch.float32), '"indices" is f32; it must be i32'),
        (meta(5, 128, dtype=torch.bool), '"indices" is bool; it must be i32'),
        (meta(5, 2, 128, dtype=torch.int64), '"indices" has 3 axes'),
    ],
)
def test_what_would_need_a_guess_is_refused(indices, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ops.sparse_attention_fp8(meta(5, 16, 576), meta(8, 64, 656, dtype=torch.uint8), indices, 0.1)
