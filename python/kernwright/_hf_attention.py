"""The attention and the indexer of DeepSeek-V3.2 and GLM-5, on the stock modules' own weights.

The stock layer expands each latent into every head's key and value. Here the keys' matrix goes into the queries, and
the values' matrix is applied to the result, so attention reads the latents themselves.
"""

from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor, bfloat16
from torch.nn import Linear, Module
from transformers.models.deepseek_v32 import modeling_deepseek_v32 as deepseek
from transformers.models.glm_moe_dsa import modeling_glm_moe_dsa as glm

from . import ops
from ._hf_branches import Branches
from ._hf_change import not_covered
from ._hf_pages import KEY_WIDTH, LATENT, ROPE, Pages, Placement
from ._hf_rope import Angles, rotated

_TOKENS_AT_ONCE = 8192  # bounds the memory of the widened queries, and keeps within the indexer's rows


@dataclass(frozen=True)
class Step:
    """What the layers are given in place of a mask. Without a cache, each layer's pages last only for its call."""

    placement: Placement
    pages: list[Pages] | None


def _multiply_heads(x: Tensor, matrices: Tensor, out: Tensor) -> None:
    """`out[:, h] = x[:, h] @ matrices[h]`. cuBLAS takes these strides, so nothing is copied."""
    if torch.compiler.is_compiling():  # which takes no strided `out`
        out.copy_(torch.bmm(x.transpose(0, 1), matrices).transpose(0, 1))
    else:
        torch.bmm(x.transpose(0, 1), matrices, out=out.transpose(0, 1))


def _matrix_of(layer: Module, like: Tensor) -> Tensor:
    """A layer that is quantized, adapted or offloaded shows its matrix by what it makes of the identity."""
    is_plain = type(layer) is Linear and not layer._forward_hooks and not layer._forward_pre_hooks
    if is_plain and layer.weight.device == like.device:
        return layer.weight
    return layer(torch.eye(LATENT, dtype=like.dtype, device=like.device)).T


def _runs(count: int) -> list[slice]:
    if count <= _TOKENS_AT_ONCE:  # a compiler keeps the count symbolic
        return [slice(None)]
    return [slice(start, start + _TOKENS_AT_ONCE) for start in range(0, count, _TOKENS_AT_ONCE)]


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Ties a result to what it came from, so that a backward pass cannot leave attention out in silence."""

    @staticmethod
    def forward(ctx: Any, result: Tensor, *sources: Tensor) -> Tensor:
        return result.view_as(result)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> NoReturn:
        raise not_covered("a backward pass through sparse attention", "train the model unpatched")


class _Indexer(Module):  # type: ignore[misc]
    is_interleaved: bool

    def _with_rope(self, x: Tensor, angles: Angles) -> Tensor:
        return rotated(x.unflatten(-1, (-1, KEY_WIDTH)), angles, self.is_interleaved)

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def begin(
        self, x: Tensor, angles: Angles, at: Placement, pages: Pages, branches: Branches
    ) -> tuple[Tensor, Tensor]:
        """Returns the cache of keys and the heads' weights, which need no query."""
        with branches.fork():
            keys = pages.store_keys(self._with_rope(self.k_norm(self.wk(x)), angles)[:, 0], at)
        with branches.fork():
            return keys, self.weights_proj(x.to(self.weights_proj.weight.dtype)).flatten(0, 1)

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def forward(
        self, q_resid: Tensor, keys: Tensor, weights: Tensor, angles: Angles, at: Placement, branches: Branches
    ) -> Tensor:
        """Returns batch x tokens x index_topk cache slots, then -1. For one unpadded sequence, slots are positions."""
        q = self._with_rope(self.wq_b(q_resid), angles)
        branches.join()  # for the keys and the weights
        q, weights = ops.quantize_indexer_queries(q, weights, self.softmax_scale * self.n_heads**-0.5)
        chosen = []
        for run in _runs(q.shape[0]) if at.requests is not None else [slice(None)]:
            requests = None if at.requests is None else at.requests[run]
            chosen.append(ops.indexer(q[run], keys, weights[run], at.lengths[run], at.table, self.index_topk, requests))
        return (chosen[0] if len(chosen) == 1 else torch.cat(chosen)).unflatten(0, q_resid.shape[:2])


class _Attention(Module):  # type: ignore[misc]
    cache_format: str

    def _store(self, x: Tensor, angles: Angles, at: Placement, pages: Pages) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the cache, and the two parts of the new tokens."""
        ckv, kpe = self.kv_a_proj_with_mqa(x).split((LATENT, ROPE), -1)
        ckv = self.kv_a_layernorm(ckv)
        with torch.no_grad():
            tokens = torch.cat((ckv.flatten(0, 1), rotated(kpe[:, :, None], angles, True)[:, 0]), -1)
            return pages.store_latents(tokens.to(bfloat16), at), ckv, kpe

    def _attend(
        self, q_nope: Tensor, q_pe: Tensor, matrix: Tensor, latents: Tensor, slots: Tensor, branches: Branches
    ) -> Tensor:
        count, heads, width = q_nope.shape
        of_keys, of_values = matrix.unflatten(0, (heads, -1)).split((width, self.v_head_dim), 1)
        result = q_nope.new_empty((count, heads, self.v_head_dim))
        for run in _runs(count):
            is_fp8 = self.cache_format == "fp8"  # its kernel takes both parts of a query in one tensor
            q = q_nope.new_empty((*q_nope[run].shape[:2], LATENT + ROPE if is_fp8 else LATENT))
            _multiply_heads(q_nope[run], of_keys, q[..., :LATENT])
            if is_fp8:
                q[..., LATENT:] = q_pe[run]
            branches.join()  # for the cache and the slots
            if is_fp8:
                out, _ = ops.sparse_attention_fp8(q, latents, slots[run], self.scaling)
            else:
                ckv, kpe = latents.split((LATENT, ROPE), -1)
                out, _ = ops.sparse_attention(q, q_pe[run], ckv, kpe, slots[run], self.scaling)
            _multiply_heads(out, of_values.mT, result[run])
        return result

    def _run(self, x: Tensor, angles: Angles, step: Step, slots: Tensor | None) -> tuple[Tensor, Tensor]:
        if not isinstance(step, Step):
            raise not_covered("calling a patched layer on its own", "call the model, which places tokens in the cache")
        if self.training and self.attention_dropout:
            raise not_covered(f"attention_dropout={self.attention_dropout} in training mode", "call model.eval()")
        if self.indexer is None and slots is None:
            raise ValueError(f"layer {self.layer_idx} shares indices, but no layer before it has an indexer")
        at, branches = step.placement.on(x.device), Branches(x)
        pages = Pages(self.cache_format) if step.pages is None else step.pages[self.layer_idx]

        with branches.fork():
            latents, ckv, kpe = self._store(x, angles, at, pages)
        begun = () if self.indexer is None else self.indexer.begin(x, angles, at, pages, branches)
        q_resid = self.q_a_layernorm(self.q_a_proj(x))
        with branches.fork():
            chosen = slots if self.indexer is None else self.indexer(q_resid, *begun, angles, at, branches)
            assert chosen is not None
            flat = chosen.to(x.device).flatten(0, 1)
        q = self.q_b_proj(q_resid).unflatten(-1, (-1, self.qk_head_dim))
        matrix = _matrix_of(self.kv_b_proj, ckv)

        with torch.no_grad():
            q_nope, q_pe = q[..., :-ROPE].flatten(0, 1), rotated(q[..., -ROPE:], angles, True)
            heads = self._attend(q_nope.to(bfloat16), q_pe.to(bfloat16), matrix.to(bfloat16), latents, flat, branches)
        if torch.is_grad_enabled():
            heads = _NoGradient.apply(heads, q, ckv, kpe, matrix)
        return self.o_proj(heads.view(*x.shape[:2], -1).to(q.dtype)), chosen


class DeepseekV32SparseIndexer(_Indexer, deepseek.DeepseekV32Indexer):  # type: ignore[misc]
    is_interleaved = False


class GlmMoeDsaSparseIndexer(_Indexer, glm.GlmMoeDsaIndexer):  # type: ignore[misc]
    is_interleaved = True


class DeepseekV32SparseAttention(_Attention, deepseek.DeepseekV32Attention):  # type: ignore[misc]
    def forward(
        self, hidden_states: Tensor, position_embeddings: Angles, attention_mask: Step, **_: Any
    ) -> tuple[Tensor, None]:
        return self._run(hidden_states, position_embeddings, attention_mask, None)[0], None


class GlmMoeDsaSparseAttention(_Attention, glm.GlmMoeDsaAttention):  # type: ignore[misc]
    def forward(
        self,
        hidden_states: Tensor,
        position_embeddings: Angles,
        attention_mask: Step,
        prev_topk_indices: Tensor | None = None,
        **_: Any,
    ) -> tuple[Tensor, None, Tensor]:
        result, slots = self._run(hidden_states, position_embeddings, attention_mask, prev_topk_indices)
        return result, None, slots


SUCCESSORS = {
    deepseek.DeepseekV32Attention: DeepseekV32SparseAttention,
    deepseek.DeepseekV32Indexer: DeepseekV32SparseIndexer,
    glm.GlmMoeDsaAttention: GlmMoeDsaSparseAttention,
    glm.GlmMoeDsaIndexer: GlmMoeDsaSparseIndexer,
}
