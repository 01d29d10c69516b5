"""Randomly initialised transformers models with their real layer widths, stock and under kernwright.hf.patch."""

import argparse
import copy
import statistics
from itertools import pairwise
from unittest import mock

import kernwright
import reference
import torch
import transformers
from hf_support import as_bitnet, captured, distance, fp8_latents, recorded_slots, stock_logits

STEPS = 40  # of decode, each of which takes a place in the cache
SPARSE = {"glm": "glm_moe_dsa", "deepseek": "deepseek_v32"}
BITNET = {
    "packed": ("bitlinear", "offline"),
    "unpacked": ("autobitlinear", "offline"),  # as the released 2B checkpoint loads
    "online": ("autobitlinear", "online"),
}


def build(family, **sizes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes)
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def patched(stock, cache="bf16"):
    model = copy.deepcopy(stock)
    kernwright.hf.patch(model, cache=cache)
    return model


def prompt(model, tokens):
    return torch.randint(model.config.vocab_size, (1, tokens), device="cuda")


def median_ms(call, count):
    events = [torch.cuda.Event(enable_timing=True) for _ in range(count)]
    for event in events:
        call()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in pairwise(events))


@torch.no_grad()
def prefill(model, ids):
    """Milliseconds, and the most GiB that it allocates."""
    model(ids, logits_to_keep=1)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    time = median_ms(lambda: model(ids, logits_to_keep=1), 4)
    return time, (torch.cuda.max_memory_allocated() - before) / 2**30


@torch.no_grad()
def decode_ms(model, ids, *parts):
    """For a step of each part of the model after this prompt, in a graph."""
    past, token = transformers.StaticCache(model.config, ids.shape[1] + len(parts) * (STEPS + 1)), ids[:, :1]
    model.model(ids, past_key_values=past)
    times = []
    for part in parts:
        part(token, past_key_values=past)
        graph, _ = captured(lambda part=part: part(token, past_key_values=past))
        times.append(median_ms(graph.replay, STEPS))
    return times


def show(label, ours, stock):
    print(f"  {label:36} {stock:8.3f} ms stock {ours:8.3f} ms patched {stock / ours:5.2f} x", flush=True)


def sparse_speed(name, tokens):
    stock = build(SPARSE[name], num_hidden_layers=2)
    ids = prompt(stock, tokens)
    (time, memory), steps = prefill(stock, ids), decode_ms(stock, ids, stock.model, stock)
    for cache in ("bf16", "fp8"):
        model = patched(stock, cache)
        our_time, our_memory = prefill(model, ids)
        print(f"{name}, 2 layers, {tokens} tokens, {cache} cache: {memory:.1f} GiB stock, {our_memory:.1f} GiB patched")
        show("prefill", our_time, time)
        labels = "decode step", "decode step and the output layer"
        for row in zip(labels, decode_ms(model, ids, model.model, model), steps):
            show(*row)


def compare_logits(stock, ids, cache):
    model = patched(stock, cache)
    with recorded_slots(model) as calls:
        logits = model(ids).logits
    want, share = stock_logits(stock, calls, ids)
    print(f"  {cache} cache: given its indices, logits are {distance(logits, want):.2%} from stock's")
    print(f"    stock would choose {share:.2%} of those indices", flush=True)
    if cache == "fp8":
        with fp8_latents(stock):
            rounded, _ = stock_logits(stock, calls, ids)
        print(f"    the format's rounding alone moves stock's by {distance(rounded, want):.2%}")
        print(f"    ours are {distance(logits, rounded):.2%} from those", flush=True)


def compare_sets(model, ids, most_rows=64):
    """With a float64 indexer's, on the FP8 inputs that the last layer gave ours."""
    with mock.patch.object(kernwright.ops, "indexer", wraps=kernwright.ops.indexer) as spy:
        model(ids)
    q, keys, weights, lengths, table, k, _ = arguments = spy.call_args.args
    chosen, missed = kernwright.ops.indexer(*arguments), []
    for row in torch.linspace(0, len(q) - 1, most_rows).int().tolist():
        scores, slots = reference.indexer_scores(q[row], keys, weights[row], int(lengths[row]), table[0])
        best = slots[scores.sort(descending=True, stable=True).indices[:k]]
        missed.append(int((~torch.isin(best, chosen[row])).sum()))
    print(f"  {missed.count(0)} of {len(missed)} sets are a plain indexer's; the worst differs in {max(missed)} of {k}")


def compare_padding(model, ids):
    """The second sequence is the first three quarters of the first, padded on the left."""
    count = ids.shape[1] * 3 // 4
    both, mask = torch.cat((ids, ids.roll(-count, 1))), torch.ones_like(ids).repeat(2, 1)
    mask[1, :-count] = 0
    together = model(both, mask, position_ids=(mask.cumsum(1) - 1).clamp(min=0)).logits[1, -count:]
    print(f"  a padded sequence is {distance(together, model(ids[:, :count]).logits[0]):.2%} from itself alone")


@torch.no_grad()
def sparse_accuracy(name, tokens):
    stock = build(SPARSE[name], num_hidden_layers=2, vocab_size=4096)
    model, ids = patched(stock), prompt(stock, tokens)
    print(f"{name}, 2 layers, {tokens} tokens")
    for cache in ("bf16", "fp8"):
        compare_logits(stock, ids, cache)
    compare_sets(model, ids)
    compare_padding(model, ids)


def bitnet_speed(name, tokens):
    stock = as_bitnet(build("bitnet"), *BITNET[name])
    model, ids = patched(stock), prompt(stock, tokens)
    print(f"BitNet 2B, {name}, after {tokens} tokens")
    show("decode step and the output layer", *decode_ms(model, ids, model), *decode_ms(stock, ids, stock))


def logits_and_gradients(model, ids):
    out = model(ids, labels=ids)
    trained = [parameter for parameter in model.model.layers.parameters() if parameter.requires_grad]
    return out.logits, torch.cat([each.flatten() for each in torch.autograd.grad(out.loss, trained)])


def bitnet_accuracy(name, tokens):
    stock = as_bitnet(build("bitnet", num_hidden_layers=4, vocab_size=4096), *BITNET[name])
    ids = prompt(stock, tokens)
    with torch.compiler.set_stance("force_eager"):
        results = [logits_and_gradients(model, ids) for model in (patched(stock), stock, copy.deepcopy(stock).float())]
    for label, ours, theirs, exact in zip(("logits", "gradients"), *results):
        apart = f"{distance(theirs, exact):.2%} stock, {distance(ours, exact):.2%} patched"
        print(f"BitNet 2B, 4 layers, {name}: {label} from float32's by {apart}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=[*SPARSE, "bitnet"], default=[*SPARSE, "bitnet"])
    parser.add_argument("--tokens", type=int, default=8192, help="in the sparse models' prompt")
    parser.add_argument("--bitnet-tokens", type=int, default=512)
    options = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, transformers {transformers.__version__}")
    for name in filter(SPARSE.get, options.models):
        sparse_accuracy(name, options.tokens)
        sparse_speed(name, options.tokens)
    if "bitnet" in options.models:
        for name in ("unpacked", "online"):  # a packed stock layer has no gradient
            bitnet_accuracy(name, options.bitnet_tokens)
        for name in ("unpacked", "packed"):
            bitnet_speed(name, options.bitnet_tokens)


if __name__ == "__main__":
    main()
