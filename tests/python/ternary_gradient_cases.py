"""The gradient of a `TernaryLinear`'s input. With no GPU, plain PyTorch stands in for the kernels."""

import pytest
import torch
from benchmark.hf_support import distance
from kernwright.nn import TernaryLinear
from plain_kernels import DEVICE, kernels  # noqa: F401


def make(scale=0.0123, outputs=30):
    codes, bias = torch.randint(-1, 2, (outputs, 64)).float(), torch.randn(outputs)
    layer = TernaryLinear.from_hugging_face(codes, torch.tensor(scale), bias, linear_class="autobitlinear")
    return layer.to(DEVICE), (codes.double() * scale).to(DEVICE)


@pytest.mark.parametrize(("dtype", "bound"), [(torch.bfloat16, 4e-3), (torch.float32, 1e-6)])
@pytest.mark.parametrize("scale", [0.0123, -3.0, 1e-7])
def test_it_passes_the_quantizer_unchanged(dtype, bound, scale):
    (layer, weight), x = make(scale), torch.randn(2, 2, 64, device=DEVICE, dtype=dtype, requires_grad=True)
    dy = torch.randn(30, 2, 2, device=DEVICE, dtype=dtype).permute(1, 2, 0)
    y = layer(x)
    assert torch.equal(y, layer(x.detach()))
    y.mul_(2).backward(dy)
    assert x.grad.dtype == dtype and distance(x.grad, 2 * dy.double() @ weight) < bound


def test_one_token_no_tokens_autocast_and_the_compiler(monkeypatch):
    layer, weight = make()
    for shape in ((64,), (0, 64)):
        x = torch.randn(shape, device=DEVICE, requires_grad=True)
        torch.testing.assert_close(torch.autograd.grad(layer(x).sum(), x)[0], weight.sum(0).float().expand(shape))
    if DEVICE == "cpu":
        monkeypatch.setattr("kernwright._ternary_layer.result_dtype", lambda _: torch.bfloat16)
    x = torch.randn(4, 64, device=DEVICE, requires_grad=True)
    for run in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        with torch.autocast(DEVICE, torch.bfloat16):
            y = run(x)
        assert y.dtype == torch.bfloat16
        assert distance(torch.autograd.grad(y.sum(), x)[0], weight.sum(0).expand(4, 64)) < 6e-3


@pytest.mark.parametrize("name", ["scale", "bias"])
def test_a_gradient_for_anything_else_raises(name):
    layer, _ = make()
    getattr(layer, name).requires_grad_()
    with pytest.raises(RuntimeError, match="ternary_linear"):
        layer(torch.randn(4, 64, device=DEVICE, requires_grad=True)).sum().backward()
