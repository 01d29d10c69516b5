"""Our indexer in vLLM's attention layer for DeepSeek-V3.2 and GLM-5.

That layer calls vLLM's indexer directly, past the registry of custom operators. So the layers that use our back end
become a subclass. vLLM still quantizes the queries and writes the keys, whose layout is the one that we read.
"""

from typing import Any

from kernwright import ops
from torch import Tensor
from vllm.compilation.breakable_cudagraph import eager_break_during_capture
from vllm.model_executor.layers.attention.attention import get_attention_context
from vllm.models.deepseek_v32.attention import DeepseekV32Attention


class KernwrightAttention(DeepseekV32Attention):  # type: ignore[misc]
    skip_topk: bool  # whether the indices in the buffer are to be used again

    @eager_break_during_capture  # type: ignore[untyped-decorator]
    def _sparse_indexer_and_attn(self, *arguments: Any) -> None:
        metadata = get_attention_context(self.layer_name)[0]
        was_skipping = self.skip_topk
        # A run with no metadata measures memory. vLLM's indexer then reserves more than our workspace.
        if self.indexer is not None and not was_skipping and metadata is not None and metadata.num_actual_tokens:
            _, _, _, _, q, _, weights, *_ = arguments
            self._choose_positions(q, weights, metadata)
            self.skip_topk = True
        try:
            super()._sparse_indexer_and_attn(*arguments)
        finally:
            self.skip_topk = was_skipping

    def _choose_positions(self, q: Tensor, weights: Tensor, metadata: Any) -> None:
        """Positions and not slots, since other layers, drafts and pipeline stages read the buffer too."""
        count, indexer = metadata.num_actual_tokens, self.indexer
        key_metadata, _, cache, _ = get_attention_context(indexer.k_cache.prefix)
        width = -(-indexer.max_model_len // cache.shape[1])  # vLLM's padding could pass the operator's limit
        ops.indexer(
            q[:count],
            cache,
            weights[:count],
            metadata.context_lengths,
            key_metadata.block_table[:, :width],
            indexer.topk_tokens,
            requests=metadata.req_id_per_token,
            positions=True,
            out=self.topk_indices_buffer[:count],
        )


def replace_indexer(layer: Any) -> None:
    if type(layer) not in (DeepseekV32Attention, KernwrightAttention):
        raise TypeError(f"Kernwright does not cover the layer {layer.layer_name}, which is a {type(layer).__name__}")
    layer.__class__ = KernwrightAttention
