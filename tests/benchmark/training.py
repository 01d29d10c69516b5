"""One training step of a layer, and what a call launches and allocates."""

import torch
from torch.profiler import ProfilerActivity, profile


def step(layer, x, w, grad):
    x, w = x.detach().requires_grad_(), w.detach().requires_grad_()
    y = layer(x, w)
    return (y.detach(), *torch.autograd.grad(y, (x, w), grad))


def launches(call):
    """Every kernel, copy and fill on the GPU, in order."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        call()
        torch.cuda.synchronize()
    events = [event for event in trace.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    return sorted(events, key=lambda event: event.time_range.start)


def peak_bytes(call):
    """The most that is held at once beyond the inputs, results included."""
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    torch.cuda.reset_peak_memory_stats()
    call()
    return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
