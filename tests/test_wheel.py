"""One wheel, which pip builds from a git repository, and what it does on machines that lack what built it."""

import os
import re
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Machine, cmake_setting, copy_checkout

MAIN_JOB = ["--shape", "tokens=8,heads=16,topk=2048"]
LOAD = (
    "import kernwright, importlib.resources as r; assert (r.files(kernwright) / 'py.typed').is_file();"
    "print(kernwright.load('sparse_attention'))"
)
LOADED = "sparse_attention(q_nope, q_pe, ckv, kpe, indices, sm_scale)"
C_LIBRARY = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"}


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return Machine(BUILD, "none", tmp_path_factory.mktemp("wheel") / "test.db")


@pytest.fixture(scope="module")
def wheel(builder):
    folder = builder.db.parent
    checkout = copy_checkout(builder, folder / "checkout")
    builder.execute(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, f"git+file://{checkout}")
    shutil.rmtree(checkout)
    (built,) = folder.glob("kernwright-*-cp310-abi3-*.whl")
    return built


def install(machine, requirement, venv):
    machine.execute(sys.executable, "-m", "venv", "--without-pip", venv)
    machine.execute(
        sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-compile", requirement
    )
    return venv


@pytest.fixture(scope="module")
def plain(builder, wheel):
    return install(builder, wheel, wheel.parent / "plain")


@pytest.fixture(scope="module")
def with_cuda(builder, wheel):
    return install(builder, f"{wheel}[cuda]", wheel.parent / "with_cuda")


@pytest.mark.parametrize("installed", ["plain", "with_cuda"])
def test_pip(compiler, tmp_path, request, installed):
    venv, options = request.getfixturevalue(installed), {"cwd": tmp_path, "KERNWRIGHT_NVRTC": None}
    if installed == "plain":  # without the extra, NVRTC is the machine's own
        options["LD_LIBRARY_PATH"] = cmake_setting("KERNWRIGHT_NVRTC_FOLDER")
    assert "nothing was checked or timed" in compiler.execute(venv / "bin/autotune", *MAIN_JOB, **options).stdout
    assert LOADED in compiler.execute(venv / "bin/python", "-c", LOAD, **options).stdout


def test_vllm_would_find_the_plugin(compiler, plain, tmp_path):
    code = "import importlib.metadata as m; print(m.entry_points(group='vllm.general_plugins')['kernwright'].load())"
    assert "function register" in compiler.execute(plain / "bin/python", "-c", code, cwd=tmp_path).stdout


def test_it_needs_only_the_c_library(compiler, wheel, plain):
    verdict = " ".join(compiler.execute(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())
    assert 'is consistent with the following platform tag: "manylinux_' in verdict

    (package,) = plain.glob("lib/python*/site-packages/kernwright")
    for binary in ("_native.abi3.so", "bin/autotune"):
        needed = re.findall(r"Shared library: \[(lib.*)\]", compiler.execute("readelf", "-d", package / binary).stdout)
        assert "libc.so.6" in needed and set(needed) <= C_LIBRARY


def test_its_libraries_cannot_clash_with_the_processs_own(compiler, plain):
    (native,) = plain.rglob("_native.abi3.so")
    symbols = compiler.execute("nm", "--dynamic", native).stdout  # both what it offers and what it asks for
    assert "PyInit__native" in symbols
    assert re.findall(r" (?:lua|sqlite3|json|hashtable|XXH)\w*", symbols) == []


def test_it_carries_the_licences_of_its_libraries(wheel):
    with zipfile.ZipFile(wheel) as archive:
        notices = b"".join(archive.read(name) for name in archive.namelist() if re.search(r"/licenses/.*[^/]$", name))
    for holder in (b"Apache License", b"Lua.org", b"Petri Lehtinen", b"Yann Collet"):
        assert holder in notices


def copy_python(machine, root, nvrtc):
    """The interpreter, its standard library less SQLite, and the system's libraries that those and NVRTC need."""
    library = Path(sysconfig.get_path("stdlib"))
    unwanted = shutil.ignore_patterns("*-packages", "test", "config-*", "__pycache__", "_sqlite3*")
    shutil.copytree(library, root / library.relative_to("/"), ignore=unwanted)

    modules = [library / "lib-dynload" / copy.name for copy in root.rglob("lib-dynload/*.so")]
    programs = [Path(sys.executable).resolve(), *modules, *nvrtc]
    files = {programs[0], *map(Path, re.findall(r"(/\S+) \(0x", machine.execute("ldd", *programs).stdout))}
    for file in files:
        (root / file.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file.relative_to("/"))
    return programs[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for chroot")
def test_it_builds_a_kernel_where_there_is_only_python(compiler, with_cuda, tmp_path):
    root = tmp_path / "root"
    python = ["chroot", root, copy_python(compiler, root, with_cuda.rglob("libnvrtc*.so.*"))]
    assert [path for path in root.rglob("lib*.so*") if re.match("lib(lua|sqlite|jansson|xxhash)", path.name)] == []
    (packages,) = with_cuda.glob("lib/python*/site-packages")
    shutil.copytree(packages, root / "packages", copy_function=os.link)
    shutil.copy(with_cuda / "bin/autotune", root)

    options = {"PYTHONPATH": "/packages", "KERNWRIGHT_DB": "/test.db", "KERNWRIGHT_NVRTC": None}
    assert LOADED in compiler.execute(*python, "-c", LOAD, **options).stdout
    compiler.execute(*python, "/autotune", "build", *MAIN_JOB, "--arch", "sm_90a", **options)
    [(code,)] = Machine(BUILD, "none", root / "test.db").sql("SELECT code FROM cubin")
    assert code.startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("setting", "packages"),
    [
        ("-DPKG_CONFIG_EXECUTABLE=/nowhere", "-y pkg-config liblua5.4-dev"),
        ("-DPython_INCLUDE_DIR=/nowhere", "-y liblua5.4-dev libsqlite3-dev libjansson-dev libxxhash-dev python3-dev\n"),
    ],
)
def test_its_build_names_all_that_is_missing(compiler, tmp_path, setting, packages):
    configure = ["cmake", "-S", ROOT, "-B", tmp_path, "-DSKBUILD=2", f"-DPython_EXECUTABLE={sys.executable}", setting]
    said = compiler.execute(*configure, code=1, PKG_CONFIG_LIBDIR=tmp_path, PKG_CONFIG_PATH=None).stderr
    assert f"apt-get install {packages}" in said
