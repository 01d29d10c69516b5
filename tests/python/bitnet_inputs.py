"""What the files of BitNet cases share."""

import pytest
import torch

FLOATS = [torch.bfloat16, torch.float16, torch.float32]


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device="cuda", dtype=dtype)


def misaligned(tensor):
    """The same values, one element past an aligned address."""
    return tensor.new_empty(tensor.numel() + 1)[1:].view_as(tensor).copy_(tensor)


def poison_free_memory():
    """The next allocations, small and large, hold NaN."""
    return len([torch.full((1 << power,), 255, device="cuda", dtype=torch.uint8) for power in [9, 14, 19, 23] * 8])


def needs_memory(gigabytes):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < gigabytes << 30:
        pytest.skip(f"needs {gigabytes} GiB of GPU memory")


def assert_same(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def assert_repeats(function, make_inputs):
    """On poisoned memory, in a graph that is replayed on new values, and on two streams at once."""
    jobs = [(torch.cuda.Stream(), make_inputs()) for _ in range(2)]
    alone = [function(*inputs) for _, inputs in jobs]
    poison_free_memory()
    assert_same(function(*jobs[0][1]), alone[0])

    held, graph = [tensor.clone() for tensor in jobs[0][1]], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = function(*held)
    for turn in (0, 0, 1, 0, 1):
        torch._foreach_copy_(held, list(jobs[turn][1]))
        graph.replay()
        assert_same(replayed, alone[turn])

    torch.cuda.synchronize()
    together = []
    for stream, inputs in jobs * 20:
        with torch.cuda.stream(stream):
            together.append(function(*inputs))
    torch.cuda.synchronize()
    assert_same(together, alone * 20)
