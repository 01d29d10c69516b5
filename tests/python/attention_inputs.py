"""Seeded caches and index lists in every format, and attention over them as FlashMLA defines it."""

from dataclasses import dataclass

import torch
from benchmark import formats, reference

I32 = {"device": "cuda", "dtype": torch.int32}
OUTSIDE = (-1, -1, -(2**31), 2**31 - 1, -123456)


class Dice:
    """Random numbers of one case's own, so that cases can run on threads."""

    def __init__(self, seed):
        self.host, self.device = torch.Generator().manual_seed(seed), torch.Generator("cuda").manual_seed(seed)

    def below(self, count):
        return int(torch.randint(count, (), generator=self.host))

    def pick(self, *choices):
        return choices[self.below(len(choices))]

    def normal(self, *shape):
        return torch.randn(*shape, device="cuda", generator=self.device)

    def integers(self, low, high, *shape):
        return torch.randint(low, high, shape, generator=self.device, **I32)


def pack(slot_bytes, values):
    """(pages x slots x 1 x its last axis, the values that a reader must see). 0 bytes stands for a plain cache."""
    if slot_bytes == 0:
        return values[:, :, None].clone(), values
    if slot_bytes != 656:
        return formats.PACK[slot_bytes](values)
    cache = reference.pack_fp8_cache(values[..., :512], values[..., 512:])
    return cache[:, :, None], torch.cat([part.bfloat16() for part in reference.unpack_fp8_cache(cache)], -1)


def spread(tensor, pad):
    """The same values, with `pad` more elements between the entries of every axis but the last."""
    room = tensor.new_empty(*(n + 1 for n in tensor.shape[:-1]), tensor.shape[-1] + pad)
    return room[tuple(map(slice, tensor.shape))].copy_(tensor)


def with_page_gaps(cache, gap):
    """Pages that lie `gap` elements apart, as when layers are interleaved."""
    flat = cache.flatten(1)
    return flat.new_empty(len(flat), flat.shape[1] + gap)[:, gap:].copy_(flat).unflatten(1, cache.shape[1:])


@dataclass
class Keys:
    cache: torch.Tensor
    values: torch.Tensor  # slots x width
    indices: torch.Tensor
    lengths: torch.Tensor | None

    def valid(self):
        inside = (self.indices >= 0) & (self.indices < len(self.values))
        if self.lengths is None:
            return inside
        return inside & (torch.arange(self.indices.shape[-1], device="cuda") < self.lengths[:, None, None])

    def of(self, sequences):
        return Keys(
            self.cache, self.values, self.indices[sequences], None if self.lengths is None else self.lengths[sequences]
        )


def make_keys(dice, slot_bytes, width, batch, steps, topk, has_lengths=False, page_size=None):
    """Every slot that no row names is all NaN."""
    page_size = page_size or dice.pick(1, 2, 5, 53, 61, 64, 69, 256, 576)
    pages = 1 + dice.below(max(2, 1500 // page_size))
    slots = pages * page_size
    sizes = dice.normal(pages, page_size, width // 16, 1).exp2()  # so that neighbouring scales differ
    values = (dice.normal(pages, page_size, width // 16, 16) * sizes / 2).flatten(2).bfloat16()
    indices, luck = dice.integers(0, slots, batch, steps, topk), dice.integers(0, 100, batch, steps, topk)
    holes = dice.integers(0, 3, batch, steps, 1) * dice.pick(0, 20, 50)  # up to whole rows
    outside = torch.tensor([*OUTSIDE, slots], **I32)[luck % 6]
    lengths = dice.integers(-2, topk + 3, batch) if has_lengths else None
    cache, seen = pack(slot_bytes, values)
    keys = Keys(cache, seen.flatten(0, 1), torch.where(luck < holes, outside, indices), lengths)

    unused = torch.ones(slots, dtype=torch.bool, device="cuda")
    unused[keys.indices[keys.valid()].long()] = False
    unused = unused.view(pages, page_size, 1)
    page = cache.flatten(1).view(torch.uint8)
    parts = page.split([576 * page_size, 8 * page_size], 1) if slot_bytes == 584 else [page]
    for part in parts:
        part.unflatten(1, (page_size, -1)).masked_fill_(unused, 255)
    keys.cache = with_page_gaps(cache, dice.pick(0, 8, 576, 4096))
    keys.indices = spread(keys.indices, 3) if dice.pick(True, False) else keys.indices
    return keys


def make_sink(dice, heads):
    special = torch.tensor([torch.inf, -torch.inf, 3e38], device="cuda")
    kind = dice.integers(0, 9, heads)
    return torch.where(kind < 3, special[kind % 3], 3 * dice.normal(heads))


def attention(q, lists, sm_scale, sink=None):
    """(out, natural log-sum-exp without the sink, largest logit). `q` is batch x steps x heads x width."""
    valid = torch.cat([keys.valid() for keys in lists], -1)
    gathered = [keys.values[keys.indices.clamp(0, len(keys.values) - 1).long()] for keys in lists]
    rows = torch.cat(gathered, -2).double()
    logits = (q.double() @ rows.mT * sm_scale).masked_fill(~valid[:, :, None], -torch.inf)
    lse = logits.logsumexp(-1)
    whole = lse if sink is None else lse.logaddexp(sink.double()).nan_to_num(torch.inf, torch.inf, -torch.inf)
    largest = torch.nn.functional.pad(logits, (1, 0), value=-torch.inf).amax(-1)
    return (logits - whole[..., None]).exp().nan_to_num(0) @ rows[..., :512], lse, largest


def assert_rows_close(got, want):
    assert got.shape == want.shape
    error, size = (got.double() - want).norm(dim=-1), want.norm(dim=-1)
    assert (error <= 6e-3 * size + 1e-30).all(), f"worst row error {(error / size).nan_to_num(0, 9).max():.3g}"
    assert not got.isnan().any()


def assert_logs_close(got, want):
    torch.testing.assert_close(got.double(), want, rtol=3e-5, atol=3e-5)


def for_empty_rows(lse):
    return lse.masked_fill(lse == -torch.inf, torch.inf)
