"""vLLM's own model, caches and metadata, stepped by hand. They are on the GPU, or else on vllm_host_platform.py."""

import tempfile
from contextlib import contextmanager
from itertools import accumulate

import torch
import vllm.platforms

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if ON_GPU else "cpu")
if not ON_GPU:  # before any other part of vLLM looks
    from vllm_host_platform import HostPlatform

    vllm.platforms.current_platform = HostPlatform()

from vllm import ModelRegistry, distributed  # noqa: E402
from vllm.config import set_current_vllm_config  # noqa: E402
from vllm.engine.arg_utils import EngineArgs  # noqa: E402
from vllm.forward_context import set_forward_context  # noqa: E402
from vllm.model_executor.model_loader import get_model  # noqa: E402
from vllm.models.deepseek_v32.nvidia.model import DeepseekV32ForCausalLM  # noqa: E402
from vllm.v1.attention.backends.utils import resolve_kv_cache_layout  # noqa: E402
from vllm.v1.core.kv_cache_planning import get_global_kv_cache_groups, get_kv_cache_configs  # noqa: E402
from vllm.v1.worker.gpu import attn_utils  # noqa: E402
from vllm.v1.worker.workspace import init_workspace_manager  # noqa: E402

for architecture in ("DeepseekV32ForCausalLM", "GlmMoeDsaForCausalLM"):  # as vLLM resolves them on an NVIDIA GPU
    ModelRegistry.register_model(architecture, DeepseekV32ForCausalLM)

LONGEST, MOST_REQUESTS, MOST_TOKENS = 512, 4, 512


def configure(checkpoint, **options):
    usual = {"max_model_len": LONGEST, "max_num_seqs": MOST_REQUESTS, "max_num_batched_tokens": MOST_TOKENS}
    usual |= {"attention_backend": "CUSTOM", "block_size": 64, "skip_tokenizer_init": True, "enforce_eager": True}
    return EngineArgs(model=checkpoint, **usual | options).create_engine_config()


@contextmanager
def start_worker(config, layout="LBHNC"):
    with set_current_vllm_config(config), torch.inference_mode(), tempfile.TemporaryDirectory() as folder:
        distributed.init_distributed_environment(1, 0, f"file://{folder}/store", 0, "nccl" if ON_GPU else "gloo")
        try:
            distributed.initialize_model_parallel(1, 1)
            init_workspace_manager(DEVICE)
            yield Worker(config, layout)
        finally:
            distributed.destroy_model_parallel()
            distributed.destroy_distributed_environment()


class Worker:
    """As in an engine, the inputs of every step lie at the same addresses."""

    def __init__(self, config, layout):
        self.config, self.model = config, get_model(vllm_config=config)
        layers = [attn_utils.get_kv_cache_layer_configs(config)]
        config.cache_config.kv_cache_layout = resolve_kv_cache_layout(config, [[layout]], layers[0].values()).name
        (self.caches,) = get_kv_cache_configs(config, layers, [6 << 20], get_global_kv_cache_groups(config, layers))
        self.groups, _, block_sizes = attn_utils.init_attn_backend(self.caches, config, DEVICE)
        layers, groups = config.compilation_config.static_forward_context, self.groups[0]
        attn_utils.init_kv_cache(layers, self.caches, DEVICE, block_sizes, config, attn_groups=groups)

        self.block_size = config.cache_config.block_size
        blocks = 1 + torch.randperm((self.caches.num_blocks - 1), generator=torch.Generator().manual_seed(0))
        self.blocks = blocks[: MOST_REQUESTS * LONGEST // self.block_size].view(MOST_REQUESTS, -1)
        self.seen, self.buffers = [0] * MOST_REQUESTS, {}

    def _place(self, name, values, dtype):
        values = torch.as_tensor(values, dtype=dtype)
        buffer = self.buffers.setdefault(name, values.new_zeros(MOST_TOKENS, *values.shape[1:], device=DEVICE))
        return buffer[: len(values)].copy_(values)

    def prepare(self, batch, padding=0):
        """`batch` maps requests to their new tokens. Padding is a token and an empty request, as for a CUDA graph."""
        places = [(r, self.seen[r] + i) for r, tokens in batch.items() for i in range(len(tokens))]
        for request, tokens in batch.items():
            self.seen[request] += len(tokens)
        size, zeros = self.block_size, [0] * padding
        counts, lengths = [*map(len, batch.values()), *zeros], [*(self.seen[r] for r in batch), *zeros]
        starts = torch.tensor([0, *accumulate(counts)], dtype=torch.int32)
        table = torch.cat([self.blocks[list(batch)], self.blocks.new_zeros(padding, self.blocks.shape[1])])
        slots = [int(self.blocks[r, p // size]) * size + p % size for r, p in places] + [-1] * padding
        slots = self._place("slots", slots, torch.int64)[None]
        self.slots = attn_utils.build_slot_mappings_by_layer(slots, self.caches)
        self.tokens = self._place("tokens", [t for tokens in batch.values() for t in tokens] + zeros, torch.int32)
        self.positions = self._place("positions", [p for _, p in places] + zeros, torch.int64)
        self.metadata = attn_utils.build_attn_metadata(
            self.groups,
            num_reqs=len(counts),
            num_tokens=len(self.tokens),
            query_start_loc_gpu=self._place("starts", starts, torch.int32),
            query_start_loc_cpu=starts,
            max_query_len=max(counts),
            seq_lens=self._place("lengths", lengths, torch.int32),
            max_seq_len=max(lengths),
            block_tables=[self._place("table", table, torch.int32)],
            slot_mappings=slots,
            kv_cache_config=self.caches,
            seq_lens_cpu_upper_bound=torch.tensor(lengths, dtype=torch.int32),
            positions=self.positions,
        )
        return places

    def run(self):
        """The log-probabilities after each token of the prepared step."""
        with set_forward_context(self.metadata, self.config, len(self.tokens), slot_mapping=self.slots):
            return self.model.compute_logits(self.model(self.tokens, self.positions)).float().log_softmax(-1)
