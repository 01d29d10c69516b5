"""Patches DeepSeek-V3.2 and GLM-5. The model keeps its class, and its `forward` first places the call's tokens."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from transformers import DynamicCache

from . import _hf_bitnet, _hf_cache, _hf_masks
from ._hf_attention import SUCCESSORS, Step
from ._hf_change import Change, need_own_forward, not_covered, stock_name
from ._hf_pages import KEY_WIDTH, LATENT, ROPE, Ledger, Pages
from .nn import BitLinear, TernaryLinear

_LAYER_TYPE = "deepseek_sparse_attention"

# What the kernels take, under the configuration's names.
_SIZES = {
    "kv_lora_rank": (LATENT,),
    "qk_rope_head_dim": (ROPE,),
    "index_head_dim": (KEY_WIDTH,),
    "index_n_heads": (16, 32, 64),
    "index_topk": range(1, 4097),
    "num_attention_heads": range(1, 129),
    "q_lora_rank": range(1, 1 << 20),
}


def _check_call(model: Module, options: dict[str, Any]) -> None:
    if options.get("output_attentions", model.config.output_attentions):
        raise not_covered("output_attentions", "the kernels never form the attention weights")
    if options.get("is_causal", getattr(model.config, "is_causal", None)) is False:
        raise not_covered("is_causal=False", "each token sees only those before it")
    if "paged" in (model.config._attn_implementation or "") or options.get("cu_seq_lens_q") is not None:
        raise not_covered("continuous batching or packed sequences", "pad the batch, and use generate")
    if model.norm.weight.dtype == torch.float64:
        raise not_covered("a model in float64", "cast it to bfloat16, float16 or float32")


def _run(model: Module, tokens: Tensor, inputs: dict[str, Any], is_ready: bool) -> Any:
    (batch, count), cache, mask = tokens.shape[:2], inputs["past_key_values"], inputs["attention_mask"]
    mask = mask[_LAYER_TYPE] if isinstance(mask, dict) else mask
    pages: list[Pages] | None = None
    if cache is None:
        ledger = Ledger(batch, tokens.device)
        if mask is None and inputs["position_ids"] is not None:
            _hf_masks.refuse_packing(inputs["position_ids"])
    else:
        if not is_ready:
            _hf_cache.take_over(cache, len(model.layers), batch, model.layers[0].self_attn.cache_format, tokens.device)
        ledger, pages = cache.layers[0].ledger, [layer.pages for layer in cache.layers]

    step = Step(_hf_masks.place(ledger, pages or [], count, mask), pages)
    outputs = type(model).forward(model, **{**inputs, "attention_mask": {_LAYER_TYPE: step}})
    ledger.advance(count)
    if ledger.most is not None and not torch.compiler.is_compiling():
        _hf_cache.pin(cache)
    return outputs


# A static cache outlives the call that allocates it, so its memory must not be that of a compiled graph.
_run_uncompiled = torch.compiler.disable(_run)


def _forward(
    model: Module,
    input_ids: Tensor | None = None,
    attention_mask: Any = None,
    position_ids: Tensor | None = None,
    past_key_values: Any = None,
    inputs_embeds: Tensor | None = None,
    use_cache: bool | None = None,
    **options: Any,
) -> Any:
    _check_call(model, options)
    tokens = inputs_embeds if input_ids is None else input_ids
    if tokens is None or (input_ids is not None and inputs_embeds is not None):
        raise ValueError('the model needs exactly one of "input_ids" and "inputs_embeds"')
    if tokens.ndim < 2 or 0 in tokens.shape:
        raise ValueError(f"the input has the shape {tuple(tokens.shape)}; it needs 1 or more sequences and tokens")
    use_cache = model.config.use_cache if use_cache is None else use_cache
    cache = DynamicCache(config=model.config) if past_key_values is None and use_cache else past_key_values
    inputs = {"input_ids": input_ids, "inputs_embeds": inputs_embeds, "position_ids": position_ids, **options}
    inputs.update(attention_mask=attention_mask, past_key_values=cache, use_cache=use_cache)

    is_ready = _hf_cache.is_ready(cache, tokens.shape[0], model.layers[0].self_attn.cache_format)
    if not is_ready and getattr(cache, "is_compileable", False):
        return _run_uncompiled(model, tokens, inputs, is_ready)
    return _run(model, tokens, inputs, is_ready)


def _forward_attribute(model: Module) -> str:
    """accelerate's hook stays outermost."""
    return "_old_forward" if "_hf_hook" in vars(model) else "forward"


def _check_config(config: Any) -> None:
    for name, allowed in _SIZES.items():
        if (value := getattr(config, name)) is None or value not in allowed:
            span = f"{allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) else " or ".join(map(str, allowed))
            raise not_covered(f"{name}={value}", f"it must be {span}")
    if others := set(config.layer_types) - {_LAYER_TYPE}:
        raise not_covered(f"layer_types that include {min(others)!r}", f"all must be {_LAYER_TYPE!r}")


def _check_expansion(name: str, layer: Module) -> None:
    """It is applied to queries and results in place of latents, which is the same only if it is a matrix."""
    for part in layer.modules():
        is_bitnet = _hf_bitnet.is_stock(part) or isinstance(part, BitLinear | TernaryLinear)
        if is_bitnet or getattr(part, "bias", None) is not None or getattr(part, "activation_scale", None) is not None:
            what = f'"{name}" with a bias, BitNet weights or a static activation scale'
            raise not_covered(what, "leave that layer unquantized")


def _become(module: Module, cls: type, **attributes: Any) -> None:
    module.__class__ = cls
    vars(module).update(attributes)


def _plan_part(name: str, module: Module, description: str, **attributes: Any) -> list[Change]:
    cls = type(module)
    if cls in SUCCESSORS:
        need_own_forward(name, module)
    elif cls not in SUCCESSORS.values():
        raise not_covered(f'"{name}", a {cls.__name__}', "it may compute something other than the stock layer does")
    elif all(getattr(module, key) == value for key, value in attributes.items()):
        return []
    return [Change(name, module, description, partial(_become, module, SUCCESSORS.get(cls, cls), **attributes))]


def plan(name: str, model: Module, cache: str) -> list[Change]:
    if stock_name(type(model)) is None:
        raise not_covered(type(model).__name__, "a subclass of the stock model may compute something else")
    _check_config(model.config)
    _check_call(model, {})
    changes = []
    if "_places_tokens" not in vars(model):
        need_own_forward(name, model)
        attributes = {_forward_attribute(model): partial(_forward, model), "_places_tokens": True}
        description = f"{type(model).__name__} with a paged cache"
        changes.append(Change(name, model, description, partial(vars(model).update, attributes)))
    for number, layer in enumerate(model.layers):
        path, attention = f"{name}.layers.{number}.self_attn".lstrip("."), layer.self_attn
        changes += _plan_part(path, attention, f"sparse attention over pages of {cache}", cache_format=cache)
        _check_expansion(f"{path}.kv_b_proj", attention.kv_b_proj)
        if attention.indexer is not None:
            changes += _plan_part(f"{path}.indexer", attention.indexer, "the FP8 indexer")
    return changes
