"""Takes the peers' Hopper kernels out of their makers' wheels, into one archive for each peer.

It needs pip, nvcc and a few minutes, and no GPU. Give the benchmark the folder in KERNWRIGHT_PEERS. The archives hold
other people's code: never commit them.
"""

import argparse
import shutil
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

WHEELS = ("vllm==0.35.0", "sglang==1.0.1", "apache-tvm-ffi==0.1.16")
PLATFORMS = [f"--platform=manylinux_2_{minor}_x86_64" for minor in (27, 28, 34)]
FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)


def run(*words: object) -> None:
    subprocess.run(list(map(str, words)), check=True)


def blank_other_architectures(library: Path) -> None:
    """Zeroes all device code but sm_90's, so that the file compresses."""
    data = bytearray(library.read_bytes())
    sections = subprocess.check_output(["readelf", "-SW", library], text=True).splitlines()
    at, size = (int(x, 16) for x in next(s for s in sections if " .nv_fatbin " in s).split("]")[1].split()[3:5])
    end = at + size
    while (at := data.find(FATBIN_MAGIC, at, end)) >= 0:
        head, total = struct.unpack_from("<HQ", data, at + 6)
        entry, at = at + head, at + head + total
        while entry < at:
            head, payload = struct.unpack_from("<IQ", data, entry + 4)
            if struct.unpack_from("<I", data, entry + 28)[0] != 90:
                data[entry + head : entry + head + payload] = bytes(payload)
            entry += head + payload
    library.write_bytes(data)


def compile_sglang_topk(site: Path) -> Path:
    """SGLang compiles this at run time, in its exact mode, with the cluster counts that it finds on an H100."""
    jit, ffi, source = site / "sglang/kernels/jit", site / "tvm_ffi", site / "sglang_topk.cu"
    headers = "container/tensor", "dtype", "error", "extra/c_env_api", "function"
    lines = [f"#include <tvm/ffi/{name}.h>" for name in headers]
    lines.append('#include "deepseek_v4/topk_v2.cuh"')
    for name in ("transform_paged", "transform_ragged", "transform_packed", "plan"):
        lines.append(f"namespace sglang {{ TVM_FFI_DLL_EXPORT_TYPED_FUNC({name}, (TopKKernel<true>::{name})); }}")
    source.write_text("\n".join(lines) + "\n")
    stubs = Path(shutil.which("nvcc")).resolve().parents[1] / "lib64/stubs"
    options = "-O3 -std=c++20 -gencode=arch=compute_90a,code=sm_90a --expt-relaxed-constexpr -shared -Xcompiler=-fPIC"
    macros = "-DSGL_CUDA_ARCH=900 -DSGL_TOPK_MODE=1 -DSGL_TOPK_V2_MAX_C8_OCC2=30 -DSGL_TOPK_V2_MAX_C16_OCC1=7"
    includes = f"-I{jit}/include", f"-I{jit}/csrc", f"-I{ffi}/include"
    libraries = f"-L{ffi}/lib", "-ltvm_ffi", f"-L{stubs}", "-lcuda"
    run("nvcc", *options.split(), *macros.split(), *includes, *libraries, source, "-o", source.with_suffix(".so"))
    return source.with_suffix(".so")


def main(folder: Path, site: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    download = "-m pip download -q --no-deps --only-binary=:all: --python-version=3.12"
    run(sys.executable, *download.split(), *PLATFORMS, "-d", site, *WHEELS)
    for wheel in site.glob("*.whl"):
        zipfile.ZipFile(wheel).extractall(site)
    vllm = site / "vllm"
    blank_other_architectures(vllm / "_C_stable_libtorch.abi3.so")
    run("strip", "--strip-debug", vllm / "third_party/deep_gemm/_C_extension.abi3.so")
    archives = {
        "flashmla": [vllm / "_flashmla_C.abi3.so"],
        "fa3": [vllm / "vllm_flash_attn/_vllm_fa3_C.abi3.so"],
        "deepgemm": [vllm / "third_party/deep_gemm"],
        "vllm": [vllm / "_C_stable_libtorch.abi3.so"],
        "sglang": [compile_sglang_topk(site), site / "tvm_ffi", *site.glob("apache_tvm_ffi-*.dist-info")],
    }
    for name, paths in archives.items():
        members = [word for path in paths for word in ("-C", path.parent, path.name)]
        run("tar", "-I", "xz -T0", "-cf", folder / f"{name}.tar.xz", *members)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().folder.resolve(), Path(scratch))
