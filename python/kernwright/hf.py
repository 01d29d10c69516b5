"""Puts a model of Hugging Face's transformers on our kernels. Importing this needs only PyTorch."""

import torch
from torch.nn import Module

from . import _conversion, _hf_bitnet, _hf_mlp, _hf_norm
from ._bit_linear import is_sharded
from ._hf_change import Change, not_covered, stock_name
from .nn import BitLinear, TernaryLinear

__all__ = ["patch"]

_SPARSE_MODELS = ("DeepseekV32Model", "GlmMoeDsaModel")


def _plan_sparse(name: str, model: Module, cache: str) -> list[Change]:
    import transformers

    if transformers.__version__.split(".")[:2] != ["5", "17"]:
        # Its layers' arguments and its caches' methods change from one release to the next.
        what = f"{type(model).__name__} in transformers {transformers.__version__}"
        raise not_covered(what, "install transformers 5.17")
    from . import _hf_sparse

    return _hf_sparse.plan(name, model, cache)


def _plan(model: Module, cache: str) -> list[Change]:
    modules = dict(model.named_modules())
    sparse = [
        name for name, module in modules.items() if any(stock_name(c) in _SPARSE_MODELS for c in type(module).mro())
    ]
    bitnet = [name for name, module in modules.items() if _hf_bitnet.is_stock(module)]
    if not (sparse or bitnet or any(isinstance(module, BitLinear | TernaryLinear) for module in modules.values())):
        if any(stock_name(type(module)) == "BitNetModel" for module in modules.values()):
            advice = "load it with a BitNetQuantConfig, or quantize it with kernwright.nn.to_bit_linear"
            raise not_covered(f"a {type(model).__name__} whose layers are not quantized", advice)
        raise not_covered(type(model).__name__, "it takes transformers' DeepSeek-V3.2, GLM-5 and BitNet layers")
    if not sparse and cache != "bf16":
        raise not_covered(f"cache={cache!r} for {type(model).__name__}", "only DeepSeek-V3.2 and GLM-5 take it")
    if (getattr(model, "_tp_size", None) or 1) > 1 or any(map(is_sharded, model.parameters())):
        raise not_covered("tensor parallelism or other sharding", "spread its layers with device_map")

    changes = [change for name in sparse for change in _plan_sparse(name, modules[name], cache)]
    changes += [_hf_bitnet.plan(name, modules[name]) for name in bitnet]
    fusions = (plan(name, module) for name, module in modules.items() for plan in (_hf_norm.plan, _hf_mlp.plan))
    return changes + list(filter(None, fusions))


def patch(model: Module, *, cache: str = "bf16") -> dict[str, str]:
    """Changes a DeepSeek-V3.2, GLM-5 or BitNet model in place. Returns each changed module's name, and what it now is.

    `cache` is "bf16" or "fp8", the format of sparse attention's cache. What is not covered raises a
    `NotImplementedError` that names it, and the model is then unchanged.
    """
    if not isinstance(model, Module):
        raise TypeError(f'"model" must be a torch.nn.Module, not this {type(model).__name__}')
    if cache not in ("bf16", "fp8"):
        raise ValueError(f'"cache" is {cache!r}; it must be "bf16" or "fp8"')
    with torch.inference_mode(False), torch.no_grad():  # a backward pass cannot keep tensors of inference mode
        changes = _plan(model, cache)
        for change in changes:
            change.apply()
    _conversion.rebind_forwards(model, {change.module: change.module for change in changes})
    if changes:
        _conversion.forget_compiled_code()
    return {change.name: change.description for change in changes}
