"""DeepSeek-V4's decode, through FlashMLA's own call: a window of 128 keys and 512 pooled ones in one softmax."""

from functools import cache, partial

import floors
import formats
import peers
import torch
from case import Workload, each, expect_close
from cases_attention import SCALE, SLOTS, randn, scattered

WINDOW, POOLED = 128, 512


@cache
def packed(slot_bytes, page_size):
    return formats.PACK[slot_bytes](randn(-(-SLOTS // page_size), page_size, 512))


def two_caches(heads, tokens, window_bytes, pooled_bytes, invariant=False):
    (window, window_values), (pooled, pooled_values) = packed(window_bytes, 256), packed(pooled_bytes, 64)
    sink = torch.randn(heads, device="cuda") + 8
    rows = scattered(tokens, pooled_bytes, WINDOW + POOLED)[:, :, None]
    sets = [
        (randn(tokens, 1, heads, 512), *(part.contiguous() for part in row.split([WINDOW, POOLED], -1))) for row in rows
    ]

    def product(kw, q, near, far):
        required = (q, window, None, None, 512, kw.flash_mla.get_mla_metadata()[0], None, SCALE, False, True)
        return kw.flash_mla.flash_mla_with_kvcache(*required, near, sink, pooled, far, enable_batch_invariant=invariant)

    def check(result, q, near, far, bound=6e-3):
        named = [window_values.view(-1, 512)[near.long()], pooled_values.view(-1, 512)[far.long()]]
        values = torch.cat(named, -2).double()
        logits = q.double() @ values.mT * SCALE
        lse = logits.logsumexp(-1)
        out = (logits - lse.logaddexp(sink.double())[..., None]).exp() @ values
        expect_close("out", result[0].reshape(out.shape), out, bound)
        assert torch.isclose(result[1].double().mT.reshape(lse.shape), lse, rtol=0, atol=2 * bound).all(), "lse differs"

    has_peer = pooled_bytes == 584 and not invariant
    theirs = peers.quantized_attention(sets, window, SCALE, sink, pooled) if has_peer else {}
    records = torch.empty(SLOTS, pooled_bytes // 16 * 16, device="cuda", dtype=torch.uint8).random_()
    both = {far.data_ptr(): row for (*_, far), row in zip(sets, rows)}
    floor = each(lambda q, near, far, **s: floors.gather((records,), both[far.data_ptr()], **s), floors.SETTINGS)
    yield Workload(sets, product, check, theirs | {"floor": floor}, dict.fromkeys(theirs, partial(check, bound=5e-2)))


SIZES = ((8, 4), (16, 64), (64, 4), (64, 64), (128, 128))
CASES = {
    **{f"v4/584-h{h}-t{t}": partial(two_caches, h, t, 584, 584) for h, t in SIZES},
    **{f"v4/{size}-h{h}-t64": partial(two_caches, h, 64, 528, size) for size in (528, 288) for h in (16, 64)},
    **{f"invariant/584-h{h}-t{t}": partial(two_caches, h, t, 584, 584, True) for h, t in SIZES},
}
