"""What a step's layers share: vLLM's description of a sparse batch, and how much of its request each token sees."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from vllm.config import VllmConfig
from vllm.model_executor.layers.attention.sparse_mla_attention import (
    SparseMLACommonMetadata,
    SparseMLACommonMetadataBuilder,
)
from vllm.v1.attention.backend import AttentionCGSupport

from ._indexer import replace_indexer

# vLLM may give a request with more new tokens than this to its dense prefill kernel, if it has nothing to leave out.
_MOST_DECODE_TOKENS = 128


@dataclass(kw_only=True)
class Metadata(SparseMLACommonMetadata):  # type: ignore[misc]
    context_lengths: Tensor | None = None  # for each token, itself included; 0 for padding


class MetadataBuilder(SparseMLACommonMetadataBuilder):  # type: ignore[misc]
    metadata_cls = Metadata
    _cudagraph_support = AttentionCGSupport.UNIFORM_BATCH  # as far as vLLM's own metadata stays in place

    def __init__(self, kv_cache_spec: Any, layer_names: list[str], vllm_config: VllmConfig, device: Any) -> None:
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)
        self._init_reorder_batch_threshold(_MOST_DECODE_TOKENS, supports_spec_as_decode=True)
        most_tokens = vllm_config.scheduler_config.max_num_batched_tokens
        self._token_numbers = torch.arange(most_tokens, dtype=torch.int32, device=device)
        self._context_lengths = torch.zeros_like(self._token_numbers)  # a CUDA graph keeps this address
        for name in layer_names:  # nothing else of a back end is shown its layers before they run
            replace_indexer(vllm_config.compilation_config.static_forward_context[name])

    def build(self, common_prefix_len: int, common_attn_metadata: Any, fast_build: bool = False) -> Any:
        metadata = super().build(common_prefix_len, common_attn_metadata, fast_build)
        requests = metadata.req_id_per_token
        count = len(requests)
        # Only the GPU knows these under speculation. Padding is said to be of request 0, and so lies past its end.
        later_tokens = metadata.query_start_loc[1:].index_select(0, requests) - self._token_numbers[:count] - 1
        lengths = torch.sub(
            metadata.seq_lens.index_select(0, requests), later_tokens, out=self._context_lengths[:count]
        )
        metadata.context_lengths = lengths.masked_fill_(later_tokens < 0, 0)
        return metadata
