"""Calls the attention kernels that take any page size, index width and layout at launch."""

from typing import Any, NamedTuple

from torch import Tensor

from ._arguments import as_float32, as_int32
from ._operator import Kernels, as_bytes

LATENT = 512

# A kernel is compiled with room for so many indices in a row, and serves every narrower row.
ROOMS = (64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 8192, 16384, 32768, 65536)
_INVARIANT_ROOMS = ROOMS[ROOMS.index(2048) :]  # so that padding a row, to suit a batch, changes no bit


class Keys(NamedTuple):
    """A cache of pages x slots x its last axis, and sequences x steps x width indices into it."""

    cache: Tensor
    indices: Tensor
    lengths: Tensor | None = None
    rope_cache: Tensor | None = None


def need_rank(name: str, tensor: Tensor, rank: int) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f'"{name}" must be a tensor, not {type(tensor).__name__}')
    if tensor.ndim != rank:
        raise ValueError(f'"{name}" has {tensor.ndim} axes; it needs {rank}')


def split_rope(joined: Tensor) -> tuple[Tensor, Tensor | None]:
    """Views of the latent part and of the RoPE part, if there is one."""
    return (joined, None) if joined.shape[-1] <= LATENT else (joined[..., :LATENT], joined[..., LATENT:])


def second_keys(
    names: tuple[str, str], cache: Tensor | None, indices: Tensor | None, lengths: Tensor | None
) -> Keys | None:
    if cache is None and indices is None and lengths is None:
        return None
    if cache is None or indices is None:
        raise ValueError(f'a second cache needs both "{names[0]}" and "{names[1]}"')
    return Keys(cache, indices, lengths)


def _list(prefix: str, keys: Keys, rooms: tuple[int, ...]) -> dict[str, Any]:
    width = keys.indices.shape[2]
    room = next((room for room in rooms if room >= width), rooms[-1]) if type(width) is int else rooms[-1]
    indices, lengths = as_int32(keys.indices, 3), as_int32(keys.lengths, 1)
    return {f"{prefix}indices": indices, f"{prefix}lengths": lengths, f"{prefix}topk": room, f"{prefix}width": width}


def attend(
    kernels: Kernels,
    queries: tuple[Tensor, Tensor | None],
    first: Keys,
    extra: Keys | None,
    sink: Tensor | None,
    rooms: tuple[int, ...] = ROOMS,
    **options: Any,
) -> Any:
    """Queries are sequences x steps x heads x their width. `options` go to the kernel."""
    if extra and 0 in first.cache.shape[:2]:
        first, extra = extra, None
    if extra and 0 in extra.cache.shape[:2]:
        extra = None
    if options["batch_invariant"] and not extra:
        rooms = _INVARIANT_ROOMS
    options.update(_list("", first, rooms), sink=as_float32(sink, 1), tokens=queries[0].shape[0] * queries[0].shape[1])

    if first.cache.element_size() > 1:
        if extra:
            raise TypeError(f"a second cache goes only with a quantized one, and the first is {first.cache.dtype}")
        return kernels("sparse_attention_plain")(*queries, first.cache, first.rope_cache, **options)
    if extra:
        options.update(_list("extra_", extra, rooms), extra_cache=as_bytes(extra.cache))
    else:
        options.update(extra_cache=None, extra_indices=None)
    return kernels("sparse_attention_packed")(*queries, as_bytes(first.cache), **options)
