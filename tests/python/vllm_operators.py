"""Our operators for CPU tensors, in plain PyTorch. Each also notes the kernel call that a GPU would have been given."""

import torch
from benchmark import reference
from kernwright import _indexer, _operator, ops

kernel_calls = []


def layout(value):
    """A tensor becomes its type, extents and strides, and how many elements it lies past a multiple of 64 bytes."""
    if not isinstance(value, torch.Tensor):
        return value
    return value.dtype, tuple(value.shape), value.stride(), value.data_ptr() % 64 // value.itemsize


def note_kernel_call(operator, *arguments):
    def kernels(name):
        def call(*args, **kwargs):
            kernel_calls.append((name, [*map(layout, args)], {key: layout(value) for key, value in kwargs.items()}))
            return _operator._fake(name)(*args, **kwargs)

        return call

    operator._run.func(kernels, *arguments)


def attend(*arguments):
    out, lse = reference.sparse_attention(*arguments)
    return out.bfloat16(), lse.float()


@ops.sparse_attention.register_kernel("cpu")
def sparse_attention(*arguments):
    note_kernel_call(ops.sparse_attention, *arguments)
    return attend(*arguments)


@ops.sparse_attention_fp8.register_kernel("cpu")
def sparse_attention_fp8(q, cache, indices, sm_scale):
    note_kernel_call(ops.sparse_attention_fp8, q, cache, indices, sm_scale)
    return attend(q[..., :512], q[..., 512:], *reference.unpack_fp8_cache(cache), indices, sm_scale)


@_indexer.indexer_into.register_kernel("cpu")
def indexer_into(indices, values, q, cache, weights, lengths, table, k, requests, positions):
    note_kernel_call(_indexer.indexer_into, indices, values, q, cache, weights, lengths, table, k, requests, positions)
    assert positions and values is None
    for row, (length, request) in enumerate(zip(lengths.tolist(), requests.tolist())):
        scores, _ = reference.indexer_scores(q[row], cache, weights[row], length, table[request])
        indices[row] = reference.topk(scores[None], k)[0]


def save_kernel_calls(path):
    torch.save(kernel_calls, path)
    kernel_calls.clear()
