"""The attention back end. vLLM lays out and writes the caches as it does for FlashMLA, and our operators read them."""

from typing import Any

import torch
from kernwright import ops
from torch import Tensor
from vllm.config import get_current_vllm_config
from vllm.logger import init_logger
from vllm.model_executor.layers.attention.sparse_mla_attention import SparseMLACommonImpl
from vllm.v1.attention.backends.mla.flashmla_sparse import FlashMLASparseBackend
from vllm.v1.attention.backends.mla.sparse_utils import triton_convert_req_index_to_global_index

from ._coverage import CACHE_TYPES, refusals
from ._metadata import Metadata, MetadataBuilder

_logger = init_logger("vllm.kernwright")  # vLLM shows only the loggers under its own name


class KernwrightImpl(SparseMLACommonImpl):  # type: ignore[misc]
    supports_pcp = supports_dcp = False

    def record_logical_topk_ready(self) -> None:
        """No other stream waits for the indices."""

    def forward_mqa(
        self, q: tuple[Tensor, Tensor], kv_c_and_k_pe_cache: Tensor, attn_metadata: Metadata, layer: Any
    ) -> tuple[Tensor, None]:
        """`q` has the batch's first tokens; vLLM's dense prefill serves any others."""
        _logger.info_once("Sparse attention and its indexer run on Kernwright.")
        (q_nope, q_pe), cache = q, kv_c_and_k_pe_cache
        positions = self.topk_indices_buffer[: len(q_nope)]
        # Slots count whole pages, however far apart those lie: the operators take the stride from the cache.
        slots = triton_convert_req_index_to_global_index(
            attn_metadata.req_id_per_token[: len(q_nope)],
            attn_metadata.block_table,
            positions,
            BLOCK_SIZE=cache.shape[1],
            NUM_TOPK_TOKENS=positions.shape[1],
        )
        # With no lengths, and a joined query for FP8, these are the keys that have shipped winners.
        if self.kv_cache_dtype == "fp8_ds_mla":
            out, _ = ops.sparse_attention_fp8(torch.cat(q, -1), cache, slots, self.scale)
        else:
            ckv, kpe = cache.split([self.kv_lora_rank, self.qk_rope_head_dim], -1)
            out, _ = ops.sparse_attention(q_nope, q_pe, ckv, kpe, slots, self.scale)
        return out, None


class KernwrightBackend(FlashMLASparseBackend):  # type: ignore[misc]
    """It keeps FlashMLA's name, by which vLLM picks the 656-byte token for an FP8 cache."""

    supported_kv_cache_dtypes = CACHE_TYPES

    @staticmethod
    def get_impl_cls() -> type[KernwrightImpl]:
        return KernwrightImpl

    @staticmethod
    def get_builder_cls() -> type[MetadataBuilder]:
        return MetadataBuilder

    @classmethod
    def supports_hisparse(cls) -> bool:
        return False

    @classmethod
    def validate_configuration(cls, *, kv_cache_dtype: str | None, device_capability: Any, **others: Any) -> list[str]:
        theirs = super().validate_configuration(
            kv_cache_dtype=kv_cache_dtype, device_capability=device_capability, **others
        )
        return [*refusals(get_current_vllm_config(), kv_cache_dtype, device_capability.major), *theirs]
