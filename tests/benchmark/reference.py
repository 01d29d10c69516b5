"""What each operator means, in plain PyTorch. Slow, and independent of the product."""

import math

import torch


def sparse_attention(q_nope, q_pe, ckv, kpe, indices, sm_scale):
    """Returns float64 (out, base-2 lse). Indices outside the cache are skipped; an empty row gives 0 and -inf."""
    ckv, kpe = ckv.flatten(0, -2), kpe.flatten(0, -2)
    outs, lses = [], []
    for qn, qp, idx in zip(q_nope.split(64), q_pe.split(64), indices.split(64)):
        valid = (idx >= 0) & (idx < len(ckv))
        rows = torch.where(valid, idx, 0).long()
        keys, ropes = (torch.where(valid[..., None], c[rows].double(), 0) for c in (ckv, kpe))
        logits = (qn.double() @ keys.mT + qp.double() @ ropes.mT) * sm_scale
        logits = logits.masked_fill(~valid[:, None], -math.inf)
        outs.append(torch.where(valid[:, None], logits.softmax(-1), 0) @ keys)
        lses.append(logits.logsumexp(-1) / math.log(2))
    return torch.cat(outs), torch.cat(lses)


def batched_attention(q_nope, q_pe, ckv, kpe, indices, sm_scale):
    """The same as one would first write it for speed: a gather and batched products in the inputs' own type."""
    rows = indices.clamp(min=0).long()
    keys, ropes = ckv.flatten(0, -2)[rows], kpe.flatten(0, -2)[rows]
    logits = torch.baddbmm(q_pe @ ropes.mT, q_nope, keys.mT).float() * sm_scale
    logits = logits.masked_fill(indices[:, None] < 0, -math.inf)
    return logits.softmax(-1).to(keys.dtype) @ keys, logits.logsumexp(-1) / math.log(2)


def pack_fp8_cache(ckv, kpe):
    """The 656-byte token: 512 e4m3 values, 4 float32 scales (one per 128 values), 64 bf16 RoPE values."""
    groups = ckv.float().unflatten(-1, (4, 128))
    scales = groups.abs().amax(-1).clamp(min=1e-4) / 448
    values = (groups / scales[..., None]).to(torch.float8_e4m3fn).flatten(-2)
    return torch.cat([t.contiguous().view(torch.uint8) for t in (values, scales, kpe)], -1)


def unpack_fp8_cache(cache):
    values = cache[..., :512].view(torch.float8_e4m3fn).float().unflatten(-1, (4, 128))
    scales = cache[..., 512:528].contiguous().view(torch.float32)
    return (values * scales[..., None]).flatten(-2), cache[..., 528:].contiguous().view(torch.bfloat16)


def topk(scores, k, lengths=None):
    """Indices by NaN first, then value descending (the zeros are equal), then position; -1 after a short row's end."""
    scores = scores.float().cpu()
    out = torch.full((len(scores), k), -1, dtype=torch.int32)
    for r, length in enumerate([scores.shape[1]] * len(scores) if lengths is None else lengths.tolist()):
        order = scores[r, : max(length, 0)].sort(descending=True, stable=True).indices[:k]
        out[r, : len(order)] = order
    return out


def quantize_vectors(x, power_of_two=True):
    """The e4m3 codes of the indexer's keys or queries, and a float32 scale for each vector of the last axis."""
    scales = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-4) / 448
    scales = scales.log2().ceil().exp2() if power_of_two else scales
    return (x.float() / scales).clamp(-448, 448).to(torch.float8_e4m3fn), scales.squeeze(-1)


def pack_indexer_keys(keys, power_of_two=True):
    """`keys` is pages x slots x 128. A page has every slot's codes, then every slot's scale."""
    codes, scales = quantize_vectors(keys, power_of_two)
    return torch.cat([codes.view(torch.uint8).flatten(1), scales.view(torch.uint8)], 1)


def indexer_scores(q, cache, weights, length, pages):
    """One row's float64 scores and their cache slots. A page is 64 x 128 e4m3 keys, then 64 float32 scales."""
    length = max(length, 0)
    pages = pages[: -(-length // 64)].long()
    raw = cache.flatten(1).view(torch.uint8)[pages]
    keys = raw[:, :8192].contiguous().view(torch.float8_e4m3fn).double().view(-1, 128)
    keys = keys * raw[:, 8192:].contiguous().view(torch.float32).view(-1, 1)
    slots = (pages[:, None] * 64 + torch.arange(64, device=pages.device)).flatten()
    return ((keys[:length] @ q.double().T).relu() @ weights.double()), slots[:length]
