"""The vLLM plug-in. Every vLLM process imports this, so it lies outside `kernwright` and loads nothing while off."""

import os

_SWITCH, _VERSION = "KERNWRIGHT_VLLM", "0.35"
_BACKEND = "kernwright_vllm._attention.KernwrightBackend"


def register() -> None:
    """With KERNWRIGHT_VLLM=1, makes `--attention-backend CUSTOM` ours. vLLM imports the class once it is chosen."""
    switch = os.environ.get(_SWITCH, "")
    if switch in ("", "0"):
        return
    if switch != "1":
        raise ValueError(f'{_SWITCH} is "{switch}"; it must be 1 or 0')

    from vllm import __version__

    if not __version__.startswith(f"{_VERSION}."):
        raise RuntimeError(f"Kernwright's plug-in needs vLLM {_VERSION}, not {__version__}; unset {_SWITCH}")

    from vllm.v1.attention.backends.registry import AttentionBackendEnum, register_backend

    # A name of our own would not do: a spawned process unpickles the configuration before it loads plug-ins.
    custom = AttentionBackendEnum.CUSTOM
    if custom.is_overridden() and custom.get_path() != _BACKEND:
        raise RuntimeError(f"vLLM's CUSTOM attention back end is already {custom.get_path()}; unset {_SWITCH}")
    register_backend(custom, _BACKEND)
