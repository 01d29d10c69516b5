"""Installations of the double of NVRTC, laid out as toolkits and Python packages are."""

import subprocess
from pathlib import Path

SMS = {
    (12, 1): [70, 75, 80, 86, 87, 89, 90],
    (12, 4): [70, 75, 80, 86, 87, 89, 90],
    (12, 8): [70, 75, 80, 86, 87, 89, 90, 100, 101, 120],
    (13, 0): [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121],
}


def install(folder, version):
    """The library's path."""
    major, minor = version
    library = folder / f"libnvrtc.so.{major}"
    folder.mkdir(parents=True, exist_ok=True)
    defines = [f"-DMAJOR={major}", f"-DMINOR={minor}", "-DSMS=" + ",".join(map(str, SMS[version]))]
    source = Path(__file__).with_name("double.c")
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", *defines, source, "-o", library], check=True
    )
    return library


def install_headers(folder, version):
    folder.mkdir(parents=True)
    (folder / "cuda.h").write_text(f"#define CUDA_VERSION {1000 * version[0] + 10 * version[1]}\n")
    (folder / "cuda_bf16.h").touch()
    return folder


def install_toolkit(home, version):
    install(home / "lib64", version)
    install_headers(home / "include", version)
    return home


def install_package(site, version):
    install(site / ("nvidia/cu13/lib" if version[0] == 13 else "nvidia/cuda_nvrtc/lib"), version)
    return site
