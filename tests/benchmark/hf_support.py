"""Comparing a patched transformers model with the stock one. The cases in tests/python use this too."""

from collections import defaultdict
from contextlib import ExitStack, contextmanager

import torch


def distance(got, want):
    return float((got.detach().double() - want.detach().double()).norm() / want.detach().double().norm())


def indexers(model):
    return [module for name, module in model.named_modules() if name.endswith(".indexer")]


@contextmanager
def hooked(modules, hook):
    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(module.register_forward_hook(hook))
        yield


@contextmanager
def recorded_slots(model):
    """For each layer with an indexer, a list of what each call chose."""
    calls = defaultdict(list)
    with hooked(indexers(model), lambda indexer, _, slots: calls[indexer.layer_idx].append(slots)):
        yield calls


def fp8_latents(stock):
    """While it is open, the stock model rounds its latents as the FP8 cache does, in plain PyTorch."""

    def rounded(_, __, latents):
        groups = latents.float().unflatten(-1, (4, 128))
        scales = groups.abs().amax(-1, keepdim=True).clamp(min=1e-4) / 448
        return ((groups / scales).to(torch.float8_e4m3fn).float() * scales).flatten(-2).to(latents.dtype)

    return hooked([layer.self_attn.kv_a_layernorm for layer in stock.model.layers], rounded)


def as_columns(slots, mask):
    """In place of -1 comes the query's own column, which a row that short has chosen anyway."""
    batch, count = mask.shape
    sequences = torch.arange(batch, device=slots.device)[:, None, None]
    assert ((slots < 0) | (slots // 64 % batch == sequences)).all()
    assert torch.equal((slots >= 0).sum(-1), (mask.cumsum(1) * mask).clamp(max=slots.shape[-1]))
    positions = (slots // 64 // batch * 64 + slots % 64).clamp(min=0).long()
    columns = mask.argsort(dim=1, descending=True, stable=True).gather(1, positions.flatten(1)).view_as(slots)
    return columns.where(slots >= 0, torch.arange(count, device=slots.device)[:, None])


def stock_logits(stock, calls, ids, mask=None, **options):
    """From one call given the recorded indices; and the least share of those that a layer would itself choose."""
    mask = torch.ones_like(ids) if mask is None else mask
    shares = []

    def replace(indexer, _, own):
        columns = as_columns(torch.cat(calls[indexer.layer_idx], 1), mask)
        is_own = mask.new_zeros((*mask.shape, mask.shape[1]), dtype=torch.bool).scatter_(2, own.long(), True)
        must_choose = mask.cumsum(1) * mask > indexer.index_topk
        shares.append(float(is_own.gather(2, columns)[must_choose].float().mean()) if must_choose.any() else 1)
        return columns

    with torch.no_grad(), hooked(indexers(stock), replace):
        return stock(ids, attention_mask=mask, use_cache=False, **options).logits, min(shares)


def captured(step):
    """A graph of `step`, which has run once before, and what the graph writes its result into."""
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        return graph, step()


def as_bitnet(model, linear_class, mode, **options):
    """What loading a BitNet checkpoint gives, made from the model's own random weights."""
    from transformers import BitNetQuantConfig
    from transformers.integrations import bitnet

    model.config.quantization_config = BitNetQuantConfig(linear_class=linear_class, quantization_mode=mode, **options)
    for name, plain in list(model.named_modules()):
        if type(plain) is not torch.nn.Linear or name == "lm_head":
            continue
        weight, sizes = plain.weight.detach(), (plain.in_features, plain.out_features, plain.bias is not None)
        scale = weight.float().abs().mean().reshape(1)
        codes = (weight / scale).round().clamp(-1, 1)
        with torch.device(weight.device):
            if linear_class == "bitlinear":
                layer = bitnet.BitLinear(*sizes, dtype=weight.dtype, **options)
                state = {"weight": bitnet.pack_weights(codes), "weight_scale": 1 / scale}
            else:
                layer = bitnet.AutoBitLinear(*sizes, online_quant=mode == "online", **options)
                state = {"weight": weight} if mode == "online" else {"weight": codes, "weight_scale": scale}
        with torch.no_grad():
            for key, value in (state if plain.bias is None else state | {"bias": plain.bias}).items():
                getattr(layer, key).copy_(value)
        parent, _, child = name.rpartition(".")
        setattr(model.get_submodule(parent), child, layer.to(weight.dtype).requires_grad_(mode == "online"))
    return model
