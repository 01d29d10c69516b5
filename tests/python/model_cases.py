"""Converting other people's models: a layer is quantized, or a warning names it. These need PyTorch, and no GPU."""

import copy
import pickle
import warnings
from contextlib import contextmanager
from functools import partial

import pytest
import torch
from kernwright.nn import BitLinear, TernaryLinear, to_bit_linear, to_ternary
from torch import nn
from torch.nn.functional import linear
from torch.nn.utils import parametrizations, parametrize, prune
from torch.utils._python_dispatch import TorchDispatchMode

pytestmark = pytest.mark.filterwarnings("error:to_(bit_linear|ternary)")  # unless a test expects it


def layer():
    return nn.Linear(8, 8, device="meta")


def products(model, *inputs, **named):
    """The kinds of matrix product that a call does."""
    kinds = {"_bit_linear_forward": "bit", "ternary_linear": "ternary", "addmm": "plain", "mm": "plain"}
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.add(kinds.get(function.overloadpacket.__name__))
            return function(*args, **kwargs or {})

    with Watch():
        model(*inputs or ([] if named else [torch.empty(2, 8, device="meta")]), **named)
    return seen - {None}


def check_both_converters(model):
    assert products(model) == {"plain"}
    assert products(to_bit_linear(model)) == products(copy.deepcopy(model)) == {"bit"}
    assert products(to_ternary(model)) == {"ternary"}


@pytest.mark.parametrize("how", ["hooked", "chained", "unhooked", "dispatched"])
def test_accelerates_hooks_reach_the_new_forward(how):
    accelerate = pytest.importorskip("accelerate")
    model = nn.Sequential(layer())
    if how == "dispatched":
        accelerate.dispatch_model(model, {"0": "meta"}, main_device="meta", force_hooks=True)
    else:
        accelerate.hooks.add_hook_to_module(model[0], accelerate.hooks.AlignDevicesHook("meta"))
    if how == "chained":
        accelerate.hooks.add_hook_to_module(model[0], accelerate.hooks.ModelHook(), append=True)
    if how == "unhooked":
        accelerate.hooks.remove_hook_from_module(model[0])
    check_both_converters(model)
    if how in ("hooked", "chained"):
        assert model(torch.ones(2, 8)).is_meta, "the input is still moved to the layer's device"


def test_an_offloaded_layer_keeps_its_weights():
    accelerate = pytest.importorskip("accelerate")
    model = to_bit_linear(accelerate.cpu_offload(nn.Sequential(nn.Linear(8, 8)), execution_device="meta"))
    with pytest.warns(match='"0": left, since its weight is offloaded'):
        to_ternary(model)
    assert products(model) == {"bit"}


@pytest.mark.parametrize(("converter", "cls"), [(to_bit_linear, nn.Linear), (to_ternary, BitLinear)])
def test_a_layer_with_a_replaced_forward_is_left_and_named(converter, cls):
    model = nn.Sequential(cls(8, 8, device="meta"))
    inner = model[0].forward
    model[0].forward = lambda x: 2 * inner(x)
    with pytest.warns(match='"0": left, since its forward method was replaced'):
        converter(model)
    assert type(model[0]) is cls


class HoldsAMethod(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = layer()
        self.project = self.inner.forward

    def forward(self, x):
        return self.project(x)


def test_a_method_that_a_parent_holds_is_converted_too():
    check_both_converters(HoldsAMethod())


@pytest.mark.parametrize(
    "hide",
    [
        partial,
        lambda method: {"a": [method]},
        lambda method: lambda x: method(x),
        lambda _: [nn.Sequential(layer())],
    ],
)
def test_a_layer_that_a_parent_hides_is_named(hide):
    model = nn.Sequential(HoldsAMethod())
    model[0].project, model[0].harmless = hide(model[0].inner.forward), [model, model[0].inner]
    with pytest.warns(match='quietly.:\n  "0": its "project" holds a Linear that is no submodule[^\n]*$'):
        to_bit_linear(model)
    to_bit_linear(model, skip="0")


@pytest.mark.parametrize("wrap", ["model", "layer"])
def test_a_compiled_model_is_compiled_again(wrap):
    torch.compiler.reset()
    seen = []

    def backend(graph, _):
        return lambda *inputs: seen.append(products(graph, *inputs)) or graph(*inputs)

    model = torch.compile(nn.Sequential(layer()) if wrap == "model" else layer(), backend=backend)
    for convert in (lambda model: model, to_bit_linear, to_ternary):
        with torch.no_grad():
            convert(model)(torch.empty(2, 8, device="meta"))
    assert seen == [{"plain"}, {"bit"}, {"ternary"}]


def test_a_parametrized_layer_converts_and_its_copy_does_not():
    model = nn.Sequential(parametrize.register_parametrization(layer(), "weight", nn.Tanh()))
    untouched = copy.deepcopy(model)
    check_both_converters(model)
    assert products(untouched) == {"plain"}
    plain = to_bit_linear(parametrizations.weight_norm(nn.Linear(8, 8)))
    assert type(parametrize.remove_parametrizations(plain, "weight")) is BitLinear


def test_a_pruned_layer_is_packed_from_its_present_weight(monkeypatch):
    pruned = prune.random_unstructured(BitLinear(8, 8), "weight", 0.5)
    pruned.weight_orig.data.fill_(1)  # as a step of training leaves `weight` behind
    monkeypatch.setattr("kernwright.nn.quantize_weights", lambda w: (w.to(torch.int8), torch.ones(())))
    assert torch.equal(to_ternary(pruned).weight, pruned.weight_mask)


def test_hooks_that_are_dropped_are_named():
    model = to_bit_linear(nn.Sequential(layer()))
    model[0].register_forward_hook(lambda *given: 2 * given[-1])
    with pytest.warns(match='"0": converted, but without its hooks'):
        to_ternary(model)


class Subclass(nn.Linear):
    pass


def from_transformers(module, name):
    return getattr(pytest.importorskip(f"transformers.{module}"), name)


@pytest.mark.parametrize("converter", [to_bit_linear, to_ternary])
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Subclass(8, 8), "Subclass is a subclass of Linear"),
        (lambda: nn.LazyLinear(8), "LazyLinear is a subclass"),
        (lambda: nn.MultiheadAttention(8, 2), "MultiheadAttention holds its own weights"),
        (lambda: nn.LSTM(8, 8), "LSTM holds"),
        (lambda: nn.ParameterList([torch.zeros(4, 8, 8)]), "ParameterList holds"),
        (lambda: nn.Bilinear(8, 8, 8), "Bilinear holds"),
        (lambda: from_transformers("pytorch_utils", "Conv1D")(8, 8), "Conv1D holds"),
        (lambda: from_transformers("integrations.bitnet", "AutoBitLinear")(8, 8), "Face's AutoBitLinear; use Ternary"),
        (lambda: from_transformers("integrations.bitnet", "BitLinear")(8, 8, False), "Face's BitLinear; use Ternary"),
    ],
)
def test_a_layer_that_is_left_is_named_once(converter, make, words):
    model = nn.ModuleDict({"other": make(), "ours": BitLinear(8, 8, device="meta")})
    converter(copy.deepcopy(model), skip=["other"])
    with pytest.warns(match=f'"other": left, as .*{words}') as caught:
        converter(model)
    assert len(caught) == 1 and caught[0].filename == __file__


def test_to_ternary_names_a_plain_layer_unless_it_was_skipped():
    model = nn.ModuleDict({"body": layer(), "head": layer(), "words": nn.Embedding(8, 8), "norm": nn.LayerNorm(8)})
    with pytest.warns(match='"body", "head": left, as it is a plain Linear'):
        to_ternary(model)
    to_ternary(to_bit_linear(model, skip=["head"]))
    assert (type(model.body), type(model.head)) == (TernaryLinear, nn.Linear)


def by_helper(x, inner):
    return linear(x, inner.weight)


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        (lambda self, x: linear(x, self.a.weight, self.a.bias), '"a": Parent can use its weight directly'),
        (lambda self, x: self.a(x) @ self.b.c.weight.T, '"b.c": Parent can use its weight directly'),
        (lambda self, x: self.decode(self.a(x)), '"a": Parent can use its weight directly'),
        (lambda self, x: [x @ inner.weight for inner in self.b.values()], "itself: Parent may use the weight"),
        (lambda self, x: x @ self.b["c"].weight, "itself: Parent may use the weight"),
        (lambda self, x: by_helper(x, self.a), "itself: Parent may use the weight"),
        (lambda self, x: self.a(x.to(self.a.weight.dtype)) if isinstance(self.a.weight, torch.Tensor) else x, None),
        (lambda self, x: self.a(x) * self.norm.weight, None),
    ],
)
def test_a_weight_that_a_parent_uses_itself_is_named(forward, words):
    model = type("Parent", (nn.Module,), {"forward": forward, "decode": lambda self, x: x @ self.a.weight})()
    model.a, model.b, model.norm = layer(), nn.ModuleDict({"c": layer()}), nn.LayerNorm(8, device="meta")
    for converter in (to_bit_linear, to_ternary):
        with pytest.warns(match=words) if words else warnings.catch_warnings():
            converter(model)
        assert ("plain" in products(model)) == bool(words)


def test_an_encoder_quantizes_all_but_its_attention():
    model = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True, device="meta")
    model.self_attn.out_proj = layer()
    with pytest.warns(match='"self_attn.out_proj": MultiheadAttention can use its weight') as caught:
        to_bit_linear(model)
    assert "linear1" not in str(caught[0].message) and not model.activation_relu_or_gelu


@pytest.mark.parametrize("cls", [BitLinear, TernaryLinear])
def test_a_layer_placed_in_an_encoder_by_hand_is_called(cls):
    model = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
    model.linear2 = cls(8, 8)
    with torch.no_grad(), pytest.raises(ValueError, match='"x" is not on a GPU'):
        model(torch.ones(1, 3, 8))


def test_tied_weights_stay_tied():
    model = nn.Sequential(nn.Embedding(8, 8, device="meta"), layer())
    tied = model[1].weight = model[0].weight
    assert to_bit_linear(model)[1].weight is tied
    assert to_ternary(model)[0].weight is tied
    with pytest.warns(match="keeps its packed codes"):
        model[1].weight = tied
    assert list(model[1].state_dict()) == ["packed", "scale", "bias"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_t5_runs_from_packed_weights(dtype):
    transformers = pytest.importorskip("transformers")
    config = transformers.T5Config(vocab_size=16, d_model=8, d_kv=4, d_ff=16, num_layers=1, num_heads=2)
    with torch.device("meta"):
        model = transformers.T5ForConditionalGeneration(config).to(dtype)
    block = to_ternary(to_bit_linear(model, skip=["lm_head"])).encoder.block[0].layer[1]
    x = torch.empty(2, 3, 8, dtype=dtype, device="meta")
    assert products(block, x) == {"ternary"}
    assert block(x).dtype == torch.compile(block, fullgraph=True, backend="eager")(x).dtype == dtype


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_ternary_layers_weight_is_its_codes_times_its_scale(mode):
    codes = torch.randint(-1, 2, (6, 8), generator=torch.Generator().manual_seed(0)).float()
    made = TernaryLinear.from_hugging_face(codes, torch.tensor(0.5), linear_class="autobitlinear")
    with mode():
        assert torch.equal(made.weight, codes / 2) and torch.equal(linear(torch.eye(8), made.weight.data), codes.T / 2)
        for write in (lambda: made.weight.zero_(), lambda: made.weight.data.copy_(codes)):
            with pytest.raises(RuntimeError, match="read-only"):
                write()
        with pytest.raises(RuntimeError, match="read-only"):
            made.weight.data = codes
    weight = pickle.loads(pickle.dumps(made.half())).weight
    assert (weight.dtype, weight.shape, made.scale.dtype) == (torch.float16, (6, 8), torch.float32)


def test_a_loader_may_cast_the_scale(tmp_path):
    accelerate = pytest.importorskip("accelerate")
    saved, model = nn.Sequential(TernaryLinear(8, 8)), nn.Sequential(TernaryLinear(8, 8))
    saved[0].scale.fill_(0.25)
    torch.save(saved.state_dict(), tmp_path / "model.bin")
    accelerate.load_checkpoint_in_model(model, str(tmp_path / "model.bin"), {"": "cpu"}, dtype=torch.bfloat16)
    assert (model[0].scale.item(), model[0].weight.dtype) == (0.25, torch.bfloat16)
    state = {name: tensor.to("meta") for name, tensor in model.state_dict().items()}
    x = torch.empty(2, 8, dtype=torch.bfloat16, device="meta")
    assert torch.func.functional_call(model, state, (x,)).dtype == torch.bfloat16


@contextmanager
def mesh_of_one():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        yield torch.distributed.device_mesh.init_device_mesh("cpu", (1,))
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("style", ["ColwiseParallel", "RowwiseParallel"])
def test_tensor_parallelism_is_refused_with_its_reason(style):
    parallel = pytest.importorskip("torch.distributed.tensor.parallel")
    with mesh_of_one() as mesh:
        model = parallel.parallelize_module(nn.Sequential(BitLinear(8, 8)), mesh, {"0": getattr(parallel, style)()})
        with pytest.raises(TypeError, match="no tensor parallelism: its weights share one scale"):
            model(torch.ones(2, 8))
        with pytest.warns(match='"0": left, since its weight is a DTensor'):
            to_ternary(model)
