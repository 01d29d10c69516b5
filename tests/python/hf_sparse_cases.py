"""DeepSeek-V3.2 and GLM-5 under `hf.patch`, beside the stock models. They need transformers 5.17.

With a GPU the real kernels run, and each new count of tokens costs a compile, so the cases share a few.
"""

import copy
import pickle
from functools import cache

import plain_kernels
import pytest
import torch
import transformers
from benchmark.hf_support import captured, distance, fp8_latents, recorded_slots, stock_logits
from kernwright import hf, ops
from kernwright._hf_norm import FusedRMSNorm
from kernwright._hf_rope import rotated
from plain_kernels import DEVICE, kernels, needs_gpu  # noqa: F401
from transformers import AutoModelForCausalLM, DynamicCache, StaticCache
from transformers.models.deepseek_v32 import modeling_deepseek_v32 as deepseek

COUNT, TOPK = 80, 32
SIZES = {
    **{"vocab_size": 96, "hidden_size": 64, "intermediate_size": 64, "q_lora_rank": 32, "initializer_range": 0.08},
    **{"num_attention_heads": 4, "num_key_value_heads": 4, "qk_nope_head_dim": 16, "v_head_dim": 24},
    **{"index_n_heads": 16, "index_topk": TOPK, "eos_token_id": None, "pad_token_id": 0},
}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 40.0, "original_max_position_embeddings": 4096}
FAMILIES = {
    "deepseek_v32": {"num_hidden_layers": 2, "rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}},
    "glm_moe_dsa": {"num_hidden_layers": 3, "indexer_types": ["full", "shared", "full"], "attention_bias": True},
}
PADDING = {
    "left": [slice(0, 30)],
    "right": [slice(50, None)],
    "holes": [slice(0, 3), slice(20, 45), slice(77, 78)],
    "all": [slice(None)],
}
STATIC = {"cache_implementation": "static", "disable_compile": True}
GREEDY = {"max_new_tokens": 4, "do_sample": False, "return_dict_in_generate": True, "output_logits": True}


def make(family="glm_moe_dsa", **changes):
    config = transformers.AutoConfig.for_model(family, **copy.deepcopy(SIZES | FAMILIES[family] | changes))
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16().float()  # so that every type holds the same weights
    return model.to(DEVICE)


stock = cache(make)


def cast(family, dtype):
    model = copy.deepcopy(stock(family)).to(dtype)
    model.model.rotary_emb = copy.deepcopy(stock(family).model.rotary_emb)  # loading keeps its angles in float32
    return model


def patched(family="glm_moe_dsa", dtype=torch.float32, cache="bf16"):
    model = cast(family, dtype)
    hf.patch(model, cache=cache)
    return model


def batch(padding=None):
    ids = torch.randint(1, 96, (2, COUNT), generator=torch.Generator().manual_seed(0)).to(DEVICE)
    mask = torch.ones_like(ids)
    for columns in PADDING.get(padding, ()):
        mask[1, columns] = 0
    return ids, mask


def expect_stock(logits, calls, ids, mask=None, family="glm_moe_dsa", bound=0.02, **options):
    """`logits` are those of the last columns."""
    want, share = stock_logits(stock(family), calls, ids, mask, **options)
    real = (torch.ones_like(ids) if mask is None else mask)[:, -logits.shape[1] :].bool()
    assert logits.isfinite().all()
    assert distance(logits[real], want[:, -logits.shape[1] :][real]) < bound
    assert share > 0.93


def in_chunks(model, ids, mask, past, ends):
    parts = [
        model(ids[:, start:end], attention_mask=None if mask is None else mask[:, :end], past_key_values=past).logits
        for start, end in zip((0, *ends), ends)
    ]
    return torch.cat(parts, 1)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("dtype", "format", "bound"),
    [(torch.bfloat16, "bf16", 0.02), (torch.float16, "bf16", 0.02), (torch.float32, "bf16", 0.01)]
    + [(dtype, "fp8", 0.04) for dtype in (torch.bfloat16, torch.float16)],
)
def test_the_logits_are_stocks_given_the_same_indices(family, dtype, format, bound):
    model, (ids, _) = patched(family, dtype, format), batch()
    with recorded_slots(model) as calls:
        logits = in_chunks(model, ids, None, DynamicCache(), (78, 79, 80))
    assert logits.dtype == dtype
    expect_stock(logits, calls, ids, family=family, bound=bound)
    if format == "fp8":  # that distance is the rounding of the format and of the model's type
        want, _ = stock_logits(stock(family), calls, ids)
        with fp8_latents(alike := cast(family, dtype)):
            rounded, _ = stock_logits(alike, calls, ids)
        assert distance(logits, want) < 1.2 * distance(rounded, want)


@pytest.mark.parametrize("is_interleaved", [True, False])
@pytest.mark.parametrize(
    ("dtype", "angle_type", "start", "width"),
    [(torch.bfloat16, torch.bfloat16, 16, 64), (torch.float16, torch.float32, 0, 128), (torch.float32,) * 2 + (3, 64)],
)
def test_rope_is_stocks_in_its_own_order(is_interleaved, dtype, angle_type, start, width):
    x = torch.randn(2, 37, 3, start + width, device=DEVICE).to(dtype)[..., start:]
    turns = torch.randn(1, 37, 32, device=DEVICE).repeat(1, 1, 2)
    angles = turns.cos().to(angle_type), turns.sin().to(angle_type)
    got = rotated(x, angles, is_interleaved).unflatten(0, (2, 37))
    apply = deepseek.apply_rotary_pos_emb_interleave if is_interleaved else deepseek.apply_rotary_pos_emb
    want, _ = apply(x[..., :64].float(), x[..., :64].float(), *(part.float() for part in angles), unsqueeze_dim=2)
    turned = torch.cat((got[..., :64:2], got[..., 1:64:2]), -1) if is_interleaved else got[..., :64]
    torch.testing.assert_close(turned, want.to(dtype))
    assert torch.equal(got[..., 64:], x[..., 64:])


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("start", "width"), [(0, 8), (8, 512), (3, 2056), (0, 8192), (0, 8200), (0, 12)])
def test_a_norm_is_within_one_rounding_of_stocks_in_float32(dtype, start, width):
    norm = deepseek.DeepseekV32RMSNorm(width).to(DEVICE)
    norm.weight.data = torch.randn(width, device=DEVICE).to(dtype).float()
    x = (300 * torch.randn(2, 5, start + width, device=DEVICE)).to(dtype)[..., start:]
    x[0, 1], x[0, 2, 0] = 0, torch.nan
    want = norm(x.float()).to(dtype)
    norm.to(dtype).__class__ = FusedRMSNorm
    with torch.no_grad():
        torch.testing.assert_close(norm(x), want, equal_nan=True)
        assert torch.equal(norm(x[1, 3]), norm(x)[1, 3]) and norm(x[:0]).shape == (0, 5, width)
    assert norm(x).requires_grad


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_swiglu_is_stocks_for_every_gate(dtype):
    mlp = patched(dtype=dtype).model.layers[0].mlp
    gate = torch.arange(-(2**15), 2**15, device=DEVICE).short().view(dtype).view(4, 32, 512)
    up = torch.randn_like(gate)
    torch.testing.assert_close(mlp._gated(gate, up), mlp.act_fn(gate) * up, equal_nan=True)
    assert mlp._gated(gate, up.requires_grad_()).requires_grad


def test_a_hook_on_an_activation_still_runs():
    model, seen = patched(dtype=torch.bfloat16), []
    model.model.layers[0].mlp.act_fn.register_forward_hook(lambda _, __, out: seen.append(out.shape))
    with torch.no_grad():
        model(batch()[0])
    assert seen == [(2, COUNT, SIZES["intermediate_size"])]


def test_the_sets_are_a_plain_indexers_on_the_same_fp8_inputs(monkeypatch):
    real, matches = ops.indexer, []

    def both(*arguments):
        got, want = real(*arguments), plain_kernels.indexer(*arguments)
        matches.append((got.sort().values == want.sort().values).all(1))
        return got

    monkeypatch.setattr(ops, "indexer", both)
    in_chunks(patched(), *batch("holes"), DynamicCache(), (78, 79, 80))
    assert len(torch.cat(matches)) == 4 * COUNT
    assert torch.cat(matches).float().mean() > 0.98  # Hopper's sums can swap two scores that nearly tie


@pytest.mark.parametrize("padding", PADDING)
@pytest.mark.parametrize("use_cache", [True, False])
def test_a_padded_batch(padding, use_cache):
    model, (ids, mask) = patched(), batch(padding)
    with recorded_slots(model) as calls:
        out = model(ids, mask, use_cache=use_cache, output_hidden_states=True)
    assert (out.past_key_values is not None) == use_cache and len(out.hidden_states) == 4
    expect_stock(out.logits, calls, ids, mask)


@pytest.mark.parametrize("padding", ["left", "right", "holes"])
def test_a_padded_sequence_gets_what_it_gets_alone(padding):
    model, (ids, mask) = patched("deepseek_v32"), batch(padding)
    real = mask[1].bool()
    together = model(ids, mask, position_ids=(mask.cumsum(1) - 1).clamp(min=0)).logits
    distances = sorted(map(distance, together[1, real], model(ids[1:, real]).logits[0]))
    assert distances[-6] < 0.01  # another batch's rounding can change a few tokens' choice at the cut


@pytest.mark.parametrize("kind", ["dynamic", "static", "early"])
@pytest.mark.parametrize("format", ["bf16", "fp8"])
def test_chunks_that_cross_pages_and_grow_the_cache(kind, format):
    model, (ids, mask) = patched(cache=format), batch("holes")
    past = DynamicCache(config=model.config) if kind == "dynamic" else StaticCache(model.config, COUNT)
    if kind == "early":
        past.early_initialization(2, 4, 80, torch.float32, DEVICE)
    with recorded_slots(model) as calls:
        logits = in_chunks(model, ids, mask, past, (1, 39, 77, 78, 79, 80))
    assert past.get_seq_length() == COUNT and past.batch_size == 2
    expect_stock(logits, calls, ids, mask, bound=0.04 if format == "fp8" else 0.01)


def test_a_long_call_is_taken_in_runs(monkeypatch):
    monkeypatch.setattr("kernwright._hf_attention._TOKENS_AT_ONCE", 78)
    model, (ids, mask) = patched(), batch("left")
    with recorded_slots(model) as calls:
        expect_stock(model(ids, mask).logits, calls, ids, mask)


def test_one_sequence_shorter_than_index_topk_needs_no_given_indices():
    model, ids = patched(), batch()[0][:1, :4]
    embedded = model.get_input_embeddings()(ids)
    assert distance(model(inputs_embeds=embedded).logits, stock()(ids).logits) < 0.01
    assert distance(model.model.forward(ids, None, None, None, None, False)[0], stock().model(ids)[0]) < 0.01


def test_the_real_counts_of_heads_and_indices():
    sizes = {"num_attention_heads": 64, "num_key_value_heads": 64, "index_n_heads": 32, "index_topk": 2048}
    model, ids = make(**sizes), batch()[0][:, :3]
    want = model(ids).logits
    hf.patch(model)
    assert distance(in_chunks(model, ids, None, DynamicCache(), (2, 3)), want) < 0.01


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("format", ["bf16", "fp8"])
def test_the_real_widths_read_no_value_on_the_host(family, format):
    """A meta tensor has none to read, as during a capture."""
    with torch.device("meta"), torch.no_grad():
        config = transformers.AutoConfig.for_model(family, num_hidden_layers=2)
        model, past = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16), StaticCache(config, 9000)
        hf.patch(model, cache=format)
        for count in (8192, 1):
            logits = model(torch.zeros(2, count).long(), torch.ones(2, 9000), past_key_values=past).logits
            assert logits.shape == (2, count, config.vocab_size)


@pytest.mark.parametrize("options", [{}, STATIC], ids=["dynamic", "static"])
@pytest.mark.parametrize("chunk", [None, 40])
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_generate(options, chunk, attention):
    model, (ids, mask) = patched(), batch("left")
    model.set_attn_implementation(attention)
    with recorded_slots(model) as calls:
        out = model.generate(ids, attention_mask=mask, prefill_chunk_size=chunk, **GREEDY, **options)
    mask = torch.nn.functional.pad(mask, (0, 3), value=1)
    expect_stock(torch.stack(out.logits, 1), calls, out.sequences[:, :-1], mask)


def test_generate_goes_on_from_a_copied_cache():
    model, (ids, mask) = patched(), batch("holes")
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    with torch.inference_mode():
        past = model(ids[:, :40], mask[:, :40], positions[:, :40]).past_key_values
    whole = model.generate(ids, attention_mask=mask, prefill_chunk_size=40, **GREEDY)
    for each in (copy.deepcopy(past), pickle.loads(pickle.dumps(past)), past):
        resumed = model.generate(ids, attention_mask=mask, past_key_values=each, **GREEDY)
        assert torch.equal(torch.stack(resumed.logits), torch.stack(whole.logits))


@pytest.mark.parametrize("options", [{}, STATIC], ids=["dynamic", "static"])
def test_beam_search_scores_what_it_returns(options):
    model, (ids, mask) = patched(), batch("left")
    ids, mask = ids[:, 20:40], mask[:, 20:40]
    beams = {"num_beams": 2, "num_return_sequences": 2, "length_penalty": 0.0, "output_scores": True}
    out = model.generate(ids, attention_mask=mask, **GREEDY | {"max_new_tokens": 8}, **beams, **options)
    assert (out.beam_indices.diff() != 0).any(), "some beam took another's cache"
    mask = torch.nn.functional.pad(mask.repeat_interleave(2, 0), (0, 8), value=1)
    logs = stock()(out.sequences, mask).logits[:, 19:-1].log_softmax(-1).gather(2, out.sequences[:, 20:, None])
    torch.testing.assert_close(out.sequences_scores, logs.sum((1, 2)), atol=0.03, rtol=0)


def test_speculation_takes_back_what_it_rejects():
    model, ids = patched(), batch()[0][:1, :2]
    out = model.generate(ids, assistant_model=patched("deepseek_v32"), **GREEDY)
    assert distance(torch.stack(out.logits, 1), stock()(out.sequences[:, :-1]).logits[:, 1:]) < 0.01


@pytest.mark.parametrize("is_static", [False, True])
def test_a_cache_is_cropped_selected_repeated_and_reset(is_static):
    model, (ids, mask) = patched(), batch("holes")
    past = StaticCache(model.config, 200) if is_static else DynamicCache()
    want = in_chunks(model, ids, mask, past, (78, 79, 80))
    past.crop(-2)
    past.batch_repeat_interleave(2)
    past.batch_select_indices(torch.tensor([3, 0]))
    assert distance(model(ids.flip(0)[:, 78:79], past_key_values=past).logits, want.flip(0)[:, 78:79]) < 1e-3
    past.reset()
    assert torch.equal(in_chunks(model, ids, mask, past, (78, 79, 80)), want)
    past.reset()
    assert torch.equal(model(ids[:1], past_key_values=past).logits, model(ids[:1]).logits)


@pytest.mark.parametrize(("format", "rank"), [("bf16", 2), ("fp8", 4)])
def test_a_later_mask_hides_cached_tokens(format, rank):
    model, (ids, mask) = patched(cache=format), batch("left")
    whole, short = StaticCache(model.config, COUNT), StaticCache(model.config, COUNT)
    for past in (whole, short):
        model(ids[:, :78], mask, past_key_values=past)
    hidden = mask.clone()
    hidden[0, 70:75] = hidden[1, 60:77] = 0
    causal = (ones(COUNT, COUNT).tril() & hidden.bool()[:, None, None])[:, :, 78:]
    model.config.num_hidden_layers = 1  # what later layers have cached depends on the hidden tokens
    got = model(ids[:, 78:], hidden if rank == 2 else causal, past_key_values=whole).logits
    short.reset()
    model(ids[:, :78], hidden, past_key_values=short)
    assert torch.equal(got, model(ids[:, 78:], past_key_values=short).logits)


@needs_gpu
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("format", "has_mask"), [("bf16", False), ("fp8", True)])
def test_a_graph_holds_a_decode_step(family, format, has_mask):
    model, (ids, mask) = patched(family, torch.bfloat16, format), batch("left")
    past, token = StaticCache(model.config, COUNT), ids[:, :1].clone()
    want = in_chunks(model, ids, mask, past, (40, *range(41, COUNT + 1)))
    past.crop(-40)
    graph, logits = captured(lambda: model(token, mask if has_mask else None, past_key_values=past).logits)
    for column in range(40, COUNT):
        token.copy_(ids[:, column, None])
        graph.replay()
        assert distance(logits[:, 0], want[:, column]) < 1e-3
    assert past.get_seq_length() == COUNT


@pytest.mark.parametrize("format", ["bf16", "fp8"])
def test_one_compiled_graph_serves_every_decode_step(format):
    model, (ids, mask), graphs = patched(cache=format), batch("left"), []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    compiled, past = torch.compile(model, fullgraph=True, backend=backend), StaticCache(model.config, COUNT)
    with torch.no_grad():
        want = in_chunks(model, ids, mask, past, (77, 78, 79, 80))
        past.crop(-3)
        got = [compiled(ids[:, i, None].clone(), mask, past_key_values=past).logits for i in range(77, 80)]
    assert distance(torch.cat(got, 1), want[:, 77:]) < 0.01 and len(graphs) == 1


@needs_gpu
def test_generate_compiles_its_steps_for_a_static_cache():
    model, (ids, mask) = patched(), batch("left")
    ids, mask = ids[:, 20:40], mask[:, 20:40]
    torch.compiler.reset()
    for _ in range(2):
        out = model.generate(ids, attention_mask=mask, cache_implementation="static", **GREEDY)
        want = stock()(out.sequences[:, :-1], torch.nn.functional.pad(mask, (0, 3), value=1)).logits[:, -4:]
        assert distance(torch.stack(out.logits, 1), want) < 0.01


def test_layers_of_experts_and_autocast():
    experts = {"first_k_dense_replace": 1, "n_routed_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 32}
    plain, model, (ids, mask) = make(**experts), make(**experts), batch("left")
    hf.patch(model)
    with recorded_slots(model) as calls, torch.no_grad(), torch.autocast(DEVICE, torch.float16):
        logits = model(ids, mask).logits
    assert distance(logits[mask.bool()], stock_logits(plain, calls, ids, mask)[0][mask.bool()]) < 0.01


class Adapted(torch.nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base, self.extra = base, torch.nn.Linear(512, base.out_features, bias=False, device=DEVICE)

    def forward(self, x):
        return self.base(x) + self.extra(x)


def test_a_wrapped_expansion_is_used_as_it_stands():
    plain, ids = make(), batch()[0][:1, :4]
    first, second = (layer.self_attn for layer in plain.model.layers[:2])
    first.kv_b_proj = Adapted(first.kv_b_proj)
    second.kv_b_proj.register_forward_hook(lambda *given: 2 * given[-1])
    want = plain(ids).logits
    hf.patch(plain)
    assert distance(plain(ids).logits, want) < 0.01


@pytest.mark.parametrize("is_patched_first", [False, True])
def test_accelerates_hooks_and_offloading(is_patched_first):
    accelerate = pytest.importorskip("accelerate")
    model, ids = make().cpu(), batch()[0][:1, :4]
    if is_patched_first:
        hf.patch(model)
    accelerate.cpu_offload(model, execution_device=DEVICE)
    assert bool(hf.patch(model)) != is_patched_first
    with recorded_slots(model) as calls:
        expect_stock(model(ids).logits, calls, ids)


def test_it_returns_what_it_changed():
    model = make()
    before = {name: type(module) for name, module in model.named_modules()}
    changed = hf.patch(model)
    assert changed.keys() - {"model"} == {name for name, m in model.named_modules() if type(m) is not before[name]}
    assert changed["model.layers.2.self_attn.indexer"] == "the FP8 indexer"
    assert hf.patch(model) == hf.patch(model.model) == {}
    assert list(hf.patch(model, cache="fp8").values()) == 3 * ["sparse attention over pages of fp8"]
    assert model(batch()[0]).past_key_values.layers[0].pages.latents.shape[1:] == (64, 656)


def test_it_is_copied_saved_and_loaded(tmp_path):
    model, (ids, _) = patched(), batch()
    want = model(ids).logits
    model.save_pretrained(tmp_path)
    loaded, other = AutoModelForCausalLM.from_pretrained(tmp_path).to(DEVICE), make(initializer_range=0.01)
    assert torch.equal(loaded(ids).logits, stock()(ids).logits)
    hf.patch(other)
    other.load_state_dict(stock().state_dict())
    copies = [other, copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    model.model.norm.weight.data.zero_()
    assert all(torch.equal(each(ids).logits, want) for each in copies)


UNCOVERED = {"kv_lora_rank": 256, "qk_rope_head_dim": 32, "index_head_dim": 64, "index_n_heads": 8, "index_topk": 5000}


@pytest.mark.parametrize(("name", "value"), [*UNCOVERED.items(), ("output_attentions", True)])
def test_a_configuration_is_refused_by_name(name, value):
    with pytest.raises(NotImplementedError, match=name):
        hf.patch(make(**{name: value}, attn_implementation="eager"))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda last: setattr(last, "forward", last.forward.__call__), 'self_attn", whose forward method'),
        (lambda last: setattr(last, "__class__", type("Mine", (type(last),), {})), 'self_attn", a Mine'),
        (lambda last: setattr(last, "kv_b_proj", torch.nn.Linear(512, 160)), 'kv_b_proj" with a bias'),
    ],
)
def test_a_refused_model_is_unchanged(spoil, words):
    model = make()
    spoil(model.model.layers[-1].self_attn)
    before = [(type(module), set(vars(module))) for module in model.modules()]
    with pytest.raises(NotImplementedError, match=words):
        hf.patch(model)
    assert [(type(module), set(vars(module))) for module in model.modules()] == before


def test_another_release_is_refused(monkeypatch):
    model = make()
    monkeypatch.setattr("transformers.__version__", "5.18.0")
    with pytest.raises(NotImplementedError, match=r"in transformers 5\.18\.0"):
        hf.patch(model)


def ones(*shape):
    return torch.ones(shape, dtype=torch.bool, device=DEVICE)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (lambda ids: {"output_attentions": True}, "output_attentions"),
        (lambda ids: {"is_causal": False}, "is_causal"),
        (lambda ids: {"position_ids": torch.arange(COUNT).to(ids)[None] % 50, "use_cache": False}, "pack several"),
        (lambda ids: {"attention_mask": ones(2, 1, COUNT, COUNT)}, "not causal with padding"),
        (lambda ids: {"attention_mask": (ones(2, 1, COUNT, COUNT).triu(1) * -0.5)}, "not causal with padding"),
        (lambda ids: {"attention_mask": ones(3, COUNT)}, r'"attention_mask" has the shape \(3, 80\)'),
        (lambda ids: {"attention_mask": ones(2, 79)}, "has 79 columns"),
        (lambda ids: {"past_key_values": stock()(ids).past_key_values}, "an unpatched model has filled"),
        (lambda ids: {"past_key_values": patched()(ids[:1]).past_key_values}, "holds 1 sequences in bf16"),
        (lambda ids: {"past_key_values": patched(cache="fp8")(ids).past_key_values}, "holds 2 sequences in fp8"),
        (lambda ids: {"past_key_values": StaticCache(stock().config, 79)}, "max_cache_len is 79"),
        (lambda ids: {"past_key_values": DynamicCache(offloading=True)}, "an offloaded cache"),
        (lambda ids: {"past_key_values": ()}, "of the type tuple"),
    ],
)
def test_a_call_is_refused_by_name(options, words):
    ids, _ = batch()
    with pytest.raises((NotImplementedError, ValueError), match=words):
        patched()(ids, **options(ids))


def test_a_refused_call_leaves_the_cache_as_it_was():
    model, (ids, mask) = patched(), batch("left")
    past = model(ids[:, :40], mask).past_key_values
    want = model(ids[:, 40:], mask, past_key_values=copy.deepcopy(past)).logits
    with pytest.raises(NotImplementedError, match="shows tokens which an earlier one hid"):
        model(ids[:, 40:], ones(2, COUNT), past_key_values=past)
    with pytest.raises(ValueError, match="others cannot use it"):
        stock()(ids[:, 40:], mask, past_key_values=past)
    assert torch.equal(model(ids[:, 40:], mask, past_key_values=past).logits, want)


@pytest.mark.parametrize("trained", ["kv_a_proj_with_mqa", "kv_b_proj", "q_b_proj"])
def test_a_backward_pass_is_refused(trained):
    model, (ids, _) = patched().requires_grad_(False), batch()
    getattr(model.model.layers[-1].self_attn, trained).requires_grad_()
    with pytest.raises(NotImplementedError, match="a backward pass through sparse attention"):
        model(ids, labels=ids).loss.backward()
