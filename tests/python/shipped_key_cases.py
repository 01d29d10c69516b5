"""The keys that real models form are in cache/shipped/keys.txt. They run on meta tensors, with transformers 5.17."""

import sys
from collections import defaultdict

import kernwright
import pytest
import torch
import transformers
from harness import ROOT
from kernwright import flash_mla, hf
from kernwright._command import AUTOTUNE
from kernwright.nn import BitLinear, TernaryLinear

sys.path.append(str(ROOT / "scripts/shipped"))
import keys


@pytest.fixture(autouse=True)
def every_call_is_listed(monkeypatch):
    shapes, infer = defaultdict(set), kernwright._signature.Signature.infer_call

    def record(signature, *arguments):
        inferred = infer(signature, *arguments)
        shapes[signature.name].add(keys.spell(inferred[0]))
        return inferred

    monkeypatch.setattr(kernwright._signature.Signature, "infer_call", record)
    with torch.device("meta"):
        yield
    rows = [row for kernel, own in shapes.items() for row in keys.show_untuned(AUTOTUNE, kernel, *own)]
    listed = {key.name for line in keys.read(AUTOTUNE) for key in line}
    assert rows and {(row["kernel"], "default", row["key"]) for row in rows} - listed == set()


def empty(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype)


@pytest.mark.parametrize("family", ["deepseek_v32", "glm_moe_dsa"])
@pytest.mark.parametrize("format", ["bf16", "fp8"])
def test_sparse_models(family, format):
    config = transformers.AutoConfig.for_model(family, num_hidden_layers=1)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).requires_grad_(False)
    hf.patch(model, cache=format)
    for batch, count, room in ((1, 600, 700), (8, 1000, 9000), (1, 16384, config.max_position_embeddings)):
        past = transformers.StaticCache(config, room)
        for tokens in (count, 1):
            model(empty(batch, tokens, dtype=torch.int64), past_key_values=past)


@pytest.mark.parametrize("heads", [128, 16])
@pytest.mark.parametrize("pooled", [0, 1024])
def test_v4_through_flash_mla(heads, pooled):
    def ints(*shape):
        return empty(*shape, dtype=torch.int32)

    cache, sink = empty(100, 64, 1, 584, dtype=torch.uint8), empty(heads, dtype=torch.float32)
    extra = (cache, ints(48, 1, pooled), ints(48), ints(48)) if pooled else (None, None, ints(48))
    required = empty(48, 1, heads, 512), cache, None, None, 512, None, None, None, False, True
    flash_mla.flash_mla_with_kvcache(*required, ints(48, 1, 128), sink, *extra)
    lists = ints(3000, 1, 128 + pooled), 0.1, 512, sink, ints(3000)
    flash_mla.flash_mla_sparse_fwd(empty(3000, heads, 512), empty(9000, 1, 512), *lists)


@pytest.mark.parametrize(("inputs", "outputs"), [(2560, 640), (2560, 2560), (2560, 6912), (6912, 2560)])
def test_bitnet_layers(inputs, outputs):
    trained = BitLinear(inputs, outputs, bias=False, dtype=torch.bfloat16, ste="whole")
    packed = TernaryLinear(inputs, outputs, bias=False, dtype=torch.bfloat16)
    for layer in (trained, packed):
        layer(empty(1000, inputs).requires_grad_()).sum().backward()
    packed(empty(1, inputs))
