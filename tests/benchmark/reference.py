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
