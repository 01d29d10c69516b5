"""BitNet models under `hf.patch`, beside the stock ones. With no GPU, plain PyTorch stands in for the kernels."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from benchmark.hf_support import as_bitnet, captured, distance
from kernwright import hf
from kernwright.nn import BitLinear, TernaryLinear, to_ternary
from plain_kernels import DEVICE, kernels, needs_gpu  # noqa: F401

transformers = pytest.importorskip("transformers")

PACKED, UNPACKED, ONLINE = ("bitlinear", "offline"), ("autobitlinear", "offline"), ("autobitlinear", "online")
KINDS = pytest.mark.parametrize("kind", [PACKED, UNPACKED, ONLINE], ids="-".join)
SIZES = {"vocab_size": 96, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2}
TOKENS = {"bos_token_id": 1, "eos_token_id": None, "pad_token_id": 0}


@pytest.fixture(autouse=True)
def uncompiled():
    """The stock layers compile themselves, which takes many seconds."""
    stance = getattr(torch.compiler, "set_stance", None)
    with stance("force_eager") if stance else torch._dynamo.config.patch(disable=True):
        yield


def plain(family="bitnet", **changes):
    config = transformers.AutoConfig.for_model(family, **SIZES | HEADS | TOKENS | changes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias") or "norm" in name:
            parameter.data.add_(torch.randn_like(parameter), alpha=0.1)
    return model.to(DEVICE)


def pair(kind, dtype=torch.float32, family="bitnet", attention_bias=False, **options):
    stock = as_bitnet(plain(family, attention_bias=attention_bias).to(dtype), *kind, **options)
    model = copy.deepcopy(stock)
    hf.patch(model)
    return stock, model


def tokens():
    return torch.randint(1, 96, (2, 8), device=DEVICE)


@KINDS
@pytest.mark.parametrize("options", [{}, {"family": "llama", "attention_bias": True, "use_rms_norm": True}])
def test_the_logits_are_stocks(kind, options):
    (stock, model), ids = pair(kind, **options), tokens()
    assert isinstance(model.model.layers[1].mlp.down_proj, BitLinear if kind == ONLINE else TernaryLinear)
    assert distance(model(ids).logits, stock(ids).logits) < 5e-3  # a last bit can move an activation to the next code


def gradients(model, ids):
    out = model(ids, labels=ids)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return out.logits, torch.cat([each.flatten() for each in torch.autograd.grad(out.loss, trained)])


@pytest.mark.parametrize("kind", [UNPACKED, ONLINE], ids="-".join)
def test_logits_and_gradients_are_as_near_to_float32_as_stocks(kind):
    (stock, model), ids = pair(kind, torch.bfloat16), tokens()
    results = [gradients(each, ids) for each in (model, stock, copy.deepcopy(stock).float())]
    for ours, theirs, exact in zip(*results):
        assert distance(ours, exact) < 1.2 * distance(theirs, exact) < 0.05


def test_a_fine_tuned_model_is_packed():
    (_, model), ids = pair(ONLINE), tokens()
    want = model(ids).logits
    assert torch.equal(to_ternary(model, skip=["lm_head"])(ids).logits, want) and hf.patch(model) == {}


@pytest.mark.parametrize("is_patched_first", [True, False])
def test_pefts_lora_has_stocks_gradients(is_patched_first):
    peft = pytest.importorskip("peft")
    (stock, model), ids = pair(UNPACKED), tokens()
    adapted = []
    for each in (model if is_patched_first else copy.deepcopy(stock), stock):
        torch.manual_seed(0)
        lora = peft.LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False)
        adapted.append(peft.get_peft_model(each, lora))
    assert bool(hf.patch(adapted[0])) != is_patched_first
    assert distance(*(gradients(each, ids)[1] for each in adapted)) < 0.01
    for safe_merge in (False, True):
        with pytest.raises(RuntimeError, match="read-only"):
            adapted[0].merge_and_unload(safe_merge=safe_merge)


def test_generate_on_a_padded_batch():
    (stock, model), ids = pair(PACKED), tokens()
    mask = torch.ones_like(ids)
    mask[1, :3] = 0
    out = model.generate(ids, attention_mask=mask, max_new_tokens=3, return_dict_in_generate=True, output_logits=True)
    assert distance(torch.stack(out.logits, 1)[1], stock(out.sequences[1:, 3:-1]).logits[0, -3:]) < 0.01


@needs_gpu
@pytest.mark.skipif(transformers.__version__ < "5.17", reason="needs a StaticCache that counts on the GPU")
def test_a_graph_holds_a_decode_step():
    (_, model), ids = pair(PACKED), tokens()
    past, token = transformers.StaticCache(model.config, 8), ids[:, :1].clone()
    with torch.no_grad():
        model(token, past_key_values=past)
    want = model(ids).logits
    graph, logits = captured(lambda: model(token, past_key_values=past).logits)
    for column in range(1, 8):
        token.copy_(ids[:, column, None])
        graph.replay()
        assert distance(logits[:, 0], want[:, column]) < 0.01


@KINDS
def test_state_dicts_pass_both_ways(kind):
    options = {"attention_bias": True, "use_rms_norm": True, "family": "llama"}
    (stock, model), (other_stock, other), ids = pair(kind, **options), pair(kind, **options), tokens()
    other_stock.load_state_dict(model.state_dict())
    torch.testing.assert_close(other_stock.state_dict(), stock.state_dict(), rtol=0, atol=0)
    other.load_state_dict(stock.state_dict())
    torch.testing.assert_close(other.state_dict(), model.state_dict(), rtol=0, atol=0)
    for each in (other, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(each(ids).logits, model(ids).logits)


@KINDS
def test_a_checkpoint_is_saved_and_loaded(kind, tmp_path):
    pytest.importorskip("accelerate")
    (stock, model), ids = pair(kind, torch.bfloat16), tokens()
    for _ in range(2):  # the second time, from a model that has been loaded
        model.save_pretrained(tmp_path, save_original_format=False)
        model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16, device_map=DEVICE)
        torch.testing.assert_close(model.state_dict(), stock.state_dict(), rtol=0, atol=0)
        assert "model.layers.1.mlp.up_proj" in hf.patch(model)
        assert distance(model(ids).logits, stock(ids).logits) < 0.03


def test_a_wrong_state_dict_is_named_and_changes_nothing():
    layer = pair(PACKED)[1].model.layers[0].mlp.up_proj
    sound = copy.deepcopy(layer.state_dict())
    for state, words in [
        ({"weight": sound["weight"]}, 'Missing key.*"weight_scale"'),
        (sound | {"scale": torch.ones(())}, 'Unexpected key.*"scale"'),
        (sound | {"weight": sound["weight"][:8]}, r"holds \(32, 64\) weights"),
        (sound | {"weight": torch.randn(64, 64)}, "values other than -1, 0 and 1"),
    ]:
        with pytest.raises(RuntimeError, match=words):
            layer.load_state_dict(state)
    torch.testing.assert_close(layer.state_dict(), sound, rtol=0, atol=0)


@KINDS
def test_it_returns_what_it_changed_and_keeps_hooks(kind):
    accelerate = pytest.importorskip("accelerate")
    model, seen = as_bitnet(plain(), *kind), []
    layer = model.model.layers[0].mlp.up_proj
    layer.register_forward_hook(lambda module, *_: seen.append(module))
    accelerate.hooks.add_hook_to_module(layer, accelerate.hooks.AlignDevicesHook(DEVICE))
    before = {name: type(module) for name, module in model.named_modules()}
    with torch.inference_mode():
        changed = hf.patch(model)
    assert changed.keys() == {name for name, module in model.named_modules() if type(module) is not before[name]}
    assert sum("Linear" in description for description in changed.values()) == 14 and hf.patch(model) == {}
    model(tokens()).logits.sum().backward()
    assert seen == [layer] and layer._old_forward.__func__ is type(layer).forward


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda last: last.weight.data.normal_(), "which does not hold ternary weights"),
        (lambda last: last.to("meta"), "whose weight is offloaded"),
        (lambda last: setattr(last, "forward", last.forward.__call__), "whose forward method was replaced"),
        (lambda last: setattr(last, "__class__", type("Mine", (type(last),), {})), "a Mine"),
    ],
)
def test_a_refused_model_is_unchanged(spoil, words):
    model = as_bitnet(plain(), *UNPACKED)
    spoil(model.model.layers[1].mlp.down_proj)
    before = list(map(type, model.modules()))
    with pytest.raises(NotImplementedError, match=f'"model.layers.1.mlp.down_proj", {words}'):
        hf.patch(model)
    assert list(map(type, model.modules())) == before


@pytest.mark.parametrize(
    ("make", "cache", "words"),
    [
        (lambda: plain("llama"), "bf16", "does not cover LlamaForCausalLM"),
        (plain, "bf16", "BitNetForCausalLM whose layers are not quantized"),
        (lambda: as_bitnet(plain(), *PACKED), "fp8", "cache='fp8' for BitNetForCausalLM"),
        (plain, "int4", "\"cache\" is 'int4'"),
        (lambda: "a name", "bf16", "not this str"),
    ],
)
def test_what_is_not_covered_is_named(make, cache, words):
    with pytest.raises((NotImplementedError, TypeError, ValueError), match=words):
        hf.patch(make(), cache=cache)


def test_transformers_is_optional():
    code = "import sys, torch; sys.modules['transformers'] = None; from kernwright import hf; hf.patch(torch.nn.ReLU())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "does not cover ReLU" in done.stderr
