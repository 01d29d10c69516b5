"""A vLLM platform with the CPU's memory that calls itself an H100. vLLM's own Triton kernels run in the interpreter."""

import numpy
import torch
from triton.runtime import interpreter
from vllm.platforms.interface import DeviceCapability, Platform, PlatformEnum

TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16, "fp8e4nv": torch.float8_e4m3fn}


def convert_as_a_gpu_does(data, source, target, _):
    """The interpreter's own conversion truncates, or rounds up without carrying into the exponent."""
    values = torch.frombuffer(bytearray(data.tobytes()), dtype=TYPES[source.name]).to(TYPES[target.name])
    return values.view(torch.uint8).numpy().view(numpy.dtype(f"u{values.itemsize}")).reshape(data.shape)


interpreter._convert_float = convert_as_a_gpu_does
torch.cuda.is_current_stream_capturing = lambda: False


class HostPlatform(Platform):
    _enum, device_name, device_type, dist_backend = PlatformEnum.OOT, "cpu", "cpu", "gloo"

    @classmethod
    def get_device_capability(cls, device_id=0):
        return DeviceCapability(9, 0)

    @classmethod
    def num_compute_units(cls, device_id=0):
        return 132

    @classmethod
    def is_pin_memory_available(cls):
        return False

    @classmethod
    def check_runner_kv_caches_multi_layer(cls):
        pass

    @classmethod
    def get_attn_backend_cls(cls, selected_backend, attn_selector_config, num_heads=None):
        backend, asked = selected_backend.get_class(), attn_selector_config._asdict()
        if reasons := backend.validate_configuration(device_capability=cls.get_device_capability(), **asked):
            raise ValueError(reasons)
        return selected_backend.get_path()

    @classmethod
    def get_mla_prefill_backend_cls(cls, mla_selector_config):
        from vllm.v1.attention.backends.mla.prefill.registry import MLAPrefillBackendEnum

        return MLAPrefillBackendEnum.CPU.get_class()
