"""Installed copies, used from outside the checkout; and the manual's examples, run against one."""

import os
import re
import shutil
import sys
from dataclasses import replace

import pytest
from harness import BUILD, ROOT, cmake_setting, copy_checkout

MAIN_JOB = ["--shape", "tokens=8,heads=16,topk=2048"]

CONSUMER = """
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)
set(CMAKE_CXX_STANDARD 11)
find_package(kernwright 0.1 REQUIRED)
foreach(library kernwright kernwright_rt)
  add_executable(with_${library} main.cpp)
  target_compile_options(with_${library} PRIVATE -Wall -Wextra -Wpedantic -Werror)
  target_link_libraries(with_${library} PRIVATE kernwright::${library})
endforeach()
"""

# Every index is -1, so one buffer can stand for all the inputs.
LAYER_MAIN = """
#include "layer.cpp"
#include <cstdio>
#include <dlfcn.h>

int main()
{
    Attention attention;
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW), *context, *memory;
    auto retain = (int (*)(void **, int))dlsym(cuda, "cuDevicePrimaryCtxRetain");
    auto push = (int (*)(void *))dlsym(cuda, "cuCtxPushCurrent_v2");
    auto allocate = (int (*)(void **, size_t))dlsym(cuda, "cuMemAlloc_v2");
    auto set = (int (*)(void *, unsigned char, size_t, void *))dlsym(cuda, "cuMemsetD8Async");
    auto wait = (int (*)(void *))dlsym(cuda, "cuStreamSynchronize");
    if (retain(&context, 0) || push(context) || allocate(&memory, 32 << 20) || set(memory, 0xFF, 32 << 20, nullptr))
        return 1;
    char *at = static_cast<char *>(memory);
    for (int tokens : {8, 8, 7})
        attention.run({at, at, at, at + (1 << 20), at + (2 << 20), at + (3 << 20), 29 << 20, tokens, 1}, nullptr);
    const kw_graph_counts *counts = kw_graph_count(attention.graph);
    std::printf("%d %d %d\\n", (int)counts->rebuilds, (int)counts->hits, (int)counts->updates);
    return wait(nullptr);
}
"""


def write_examples(page, folder):
    """Saves a page's files, and returns its commands."""
    blocks = re.findall(r"<!-- (?:file: (\S+)|run) -->\n```\w+\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    for name, text in blocks:
        if name:
            (folder / name).write_text(text)
    return "".join(text for name, text in blocks if not name)


@pytest.fixture
def installed(either, tmp_path):
    """Runs shell lines in an empty folder, as a user with a copy installed under a prefix that was then moved."""
    machine, prefix, folder = replace(either, build=BUILD), tmp_path / "prefix", tmp_path / "work"
    machine.execute("cmake", "--install", BUILD, "--prefix", tmp_path / "staged")
    (tmp_path / "staged").rename(prefix)
    folder.mkdir()
    (library,) = {path.parent for path in prefix.rglob("libkernwright*.so.1")}
    (tmp_path / "libcuda.so").symlink_to(BUILD / "stand_in/libcuda.so.1")  # for the linker alone

    def shell(lines):
        env = {
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": library / "pkgconfig",
            "CMAKE_PREFIX_PATH": prefix,
            "LIBRARY_PATH": tmp_path,
            "CPATH": cmake_setting("KERNWRIGHT_CUDA_INCLUDE"),
            "LD_LIBRARY_PATH": f"{library}:{machine.environment().get('LD_LIBRARY_PATH', '')}".rstrip(":"),
        }
        return machine.execute("bash", "-euc", lines, cwd=folder, **env).stdout

    return shell, folder


def test_the_tutorial_and_pkg_config(installed):
    shell, folder = installed
    output = shell(write_examples("tutorial.md", folder))
    assert "constexpr int ITEMS = 4;" in output and "9 ok" in output and "n=8193..16384" in output
    assert output.endswith("the winner gives 3.5232\n")


def test_the_cmake_package_and_the_c_api_example(installed):
    shell, folder = installed
    write_examples("c-api.md", folder)
    (folder / "CMakeLists.txt").write_text(CONSUMER)
    (folder / "main.cpp").write_text(LAYER_MAIN)
    assert "untimed" in shell("CUDA_VISIBLE_DEVICES= autotune " + " ".join(MAIN_JOB) + "; autotune build --shape 8")
    output = shell("cmake -B build >&2 && cmake --build build >&2 && build/with_kernwright_rt && build/with_kernwright")
    assert output == "1 1 1\n" * 2


def test_the_python_examples(gpu, tmp_path):
    pytest.importorskip("torch")
    write_examples("tutorial.md", tmp_path)
    write_examples("python.md", tmp_path)
    options = {"cwd": tmp_path, "PYTHONPATH": BUILD / "python", "KERNWRIGHT_BUDGET": "3s"}
    assert gpu.execute(sys.executable, "main.py", **options).stdout == "winner\n"
    assert gpu.execute(sys.executable, "attention.py", **options).stdout == "True\n"


def test_the_launcher_prints_the_line_that_it_cannot_run(no_gpu, tmp_path):
    checkout, tools = copy_checkout(no_gpu, tmp_path / "checkout"), tmp_path / "tools"
    tools.mkdir()
    for tool in ("bash", "dirname", "readlink", "mkdir", "flock", "id", "cc", "gencat", "make", "cmake", "pkg-config"):
        (tools / tool).symlink_to(shutil.which(tool))
    done = no_gpu.execute(
        checkout / "autotune", *MAIN_JOB, code=1, PATH=tools, PKG_CONFIG_LIBDIR=tools, PKG_CONFIG_PATH=""
    )
    assert "apt-get install -y liblua5.4-dev libsqlite3-dev libjansson-dev libxxhash-dev\n" in done.stderr
