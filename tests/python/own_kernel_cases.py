"""A user's kernel with PyTorch on a GPU: tuning it against a function, and making an operator of it."""

import kernwright
import torch
from harness import RMS_NORM


def plain(x, gain, eps=1e-6):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * gain


def backward(saved, grad):
    scale = torch.rsqrt(saved.x.square().mean(-1, keepdim=True) + saved.eps)
    normed, gained = saved.x * scale, grad * saved.gain
    return {"x": scale * (gained - normed * (gained * normed).mean(-1, keepdim=True)), "gain": (grad * normed).sum(0)}


def test_tuning_takes_a_reference_and_baselines():
    x, gain = torch.randn(48, 1024, device="cuda"), torch.randn(1024, device="cuda", requires_grad=True)
    kernel = kernwright.load(RMS_NORM)
    baselines = {"plain": plain, "waits": lambda x, gain, eps: x.sum().item(), "ours": kernel}
    tuning = kernel.tune(x, gain, eps=0.5, reference=plain, baseline=baselines)
    assert [baseline.name for baseline in tuning.baselines] == list(baselines)
    assert kernel.resolve(x, gain).variant == tuning.winner.name


def test_an_operator_and_its_backward_compile():
    norm = kernwright.load(RMS_NORM).operator(backward=backward, variant={"threads": 64})
    compiled = torch.compile(
        lambda x, gain: norm(x.T, gain, 0.25).sin(), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for rows in (5, 37):
        leaves = (
            torch.randn(256, rows, device="cuda", requires_grad=True),
            torch.randn(256, device="cuda", requires_grad=True),
        )
        x, gain = leaves
        results = compiled(x, gain), norm(x.T, gain, eps=0.25).sin(), plain(x.T, gain, 0.25).sin()
        *ours, wanted = [(y, *torch.autograd.grad(y.sum(), leaves)) for y in results]
        for got in ours:
            torch.testing.assert_close(got, wanted, atol=1e-4, rtol=1e-4)
        with torch.no_grad():
            torch.testing.assert_close(norm(x.T, gain), plain(x.T, gain))
