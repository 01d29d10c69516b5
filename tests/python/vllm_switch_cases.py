"""Switching the plug-in on, through vLLM's own loader and registry, and what it refuses. These need no GPU."""

import pickle
import subprocess
import sys

import pytest
import torch
from vllm_model import save_checkpoint
from vllm_worker import configure

# isort: split
import vllm
from vllm import plugins
from vllm.config import set_current_vllm_config
from vllm.platforms import current_platform
from vllm.platforms.interface import DeviceCapability
from vllm.v1.attention import selector
from vllm.v1.attention.backends.registry import AttentionBackendEnum, register_backend

CUSTOM = AttentionBackendEnum.CUSTOM


@pytest.fixture
def load_plugins(monkeypatch):
    """As a new vLLM process does."""

    def load(switch="1"):
        monkeypatch.setenv("KERNWRIGHT_VLLM", switch)
        plugins.plugins_loaded = False
        plugins.load_general_plugins()

    CUSTOM.clear_override()
    yield load
    CUSTOM.clear_override()
    plugins.plugins_loaded = False


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return save_checkpoint(tmp_path_factory.mktemp("model"), "deepseek_v32")


def select(config, dtype=torch.bfloat16, **asked):
    selector._cached_get_attn_backend.cache_clear()
    with set_current_vllm_config(config):
        cache_type = config.cache_config.cache_dtype
        return selector.get_attn_backend(576, dtype, cache_type, **{"use_mla": True, "use_sparse": True} | asked)


def test_while_off_it_is_found_and_does_nothing(monkeypatch):
    monkeypatch.delenv("KERNWRIGHT_VLLM")
    code = (
        "import sys, vllm.plugins; from vllm.v1.attention.backends.registry import AttentionBackendEnum as backends;"
        "before = list(backends); vllm.plugins.load_general_plugins();"
        "assert list(backends) == before and not any(backend.is_overridden() for backend in backends);"
        "print([name for name in sys.modules if 'kernwright' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "['kernwright_vllm']"


def test_it_takes_custom_and_nothing_else(load_plugins, checkpoint):
    load_plugins()
    load_plugins()
    assert [backend for backend in AttentionBackendEnum if backend.is_overridden()] == [CUSTOM]
    config = configure(checkpoint)
    assert select(config).full_cls_name() == ("kernwright_vllm._attention", "KernwrightBackend")
    assert b"kernwright" not in pickle.dumps(config.attention_config)  # a new worker reads this before any plug-in


def test_choosing_it_while_off_is_an_error(load_plugins, checkpoint):
    load_plugins("0")
    with pytest.raises(ValueError, match="CUSTOM must be registered"):
        select(configure(checkpoint))


def test_another_version_is_refused_only_while_on(load_plugins, monkeypatch):
    monkeypatch.setattr(vllm, "__version__", "0.36.0")
    load_plugins("0")
    with pytest.raises(RuntimeError, match=r"needs vLLM 0\.35, not 0\.36\.0"):
        load_plugins()


def test_another_plugins_back_end_is_not_displaced(load_plugins):
    register_backend(CUSTOM, "other.Backend")
    with pytest.raises(RuntimeError, match=r"already other\.Backend"):
        load_plugins()
    assert CUSTOM.get_path() == "other.Backend"


@pytest.mark.parametrize(
    ("part", "name", "value", "words"),
    [
        ("model_config", "_architecture", "HYV4ForCausalLM", "the model HYV4ForCausalLM"),
        ("model_config", "max_model_len", 2**20 + 1, "max_model_len=1048577"),
        ("cache_config", "cache_dtype", "nvfp4_ds_mla", "kv_cache_dtype=nvfp4_ds_mla"),
        ("cache_config", "cache_dtype", "fp8_e5m2", "kv_cache_dtype=fp8_e5m2"),
        ("cache_config", "block_size", 32, "block_size"),
        ("attention_config", "indexer_kv_dtype", "mxfp4", "indexer_kv_dtype=mxfp4"),
        ("attention_config", "indexer_logits_dtype", "bfloat16", "indexer_logits_dtype=bfloat16"),
        ("attention_config", "hisparse_config", object(), "HiSparse"),
        ("parallel_config", "decode_context_parallel_size", 2, "DCP"),
        ("parallel_config", "prefill_context_parallel_size", 2, "PCP"),
        ("scheduler_config", "max_num_batched_tokens", 2**18, "max_num_batched_tokens=262144"),
        ("sizes", "index_n_heads", 8, "index_n_heads=8"),
        ("sizes", "index_topk", 8192, "index_topk=8192"),
        ("sizes", "qk_rope_head_dim", 0, "qk_rope_head_dim=0"),
    ],
)
def test_an_option_is_refused_by_name(load_plugins, checkpoint, part, name, value, words):
    config = configure(checkpoint)
    setattr(config.model_config.hf_text_config if part == "sizes" else getattr(config, part), name, value)
    with pytest.raises(ValueError, match=words):
        select(config)


def test_a_layer_a_mode_or_a_gpu_is_refused_by_name(load_plugins, checkpoint, monkeypatch):
    config = configure(checkpoint)
    for asked, words in (
        ({"dtype": torch.float16}, "dtype"),
        ({"has_sink": True}, "sinks"),
        ({"has_sliding_window": True}, "sliding window"),
        ({"use_mla": False}, "non-MLA"),
    ):
        with pytest.raises(ValueError, match=words):
            select(config, **asked)
    monkeypatch.setattr(vllm.envs, "VLLM_BATCH_INVARIANT", True)
    with pytest.raises(ValueError, match="batch invariance"):
        select(config)
    monkeypatch.setattr(type(current_platform), "get_device_capability", lambda *_: DeviceCapability(10, 0))
    with pytest.raises(ValueError, match="compute capability=10"):
        select(config)
