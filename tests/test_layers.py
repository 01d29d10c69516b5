"""Each folder uses only what docs/architecture.md allows it."""

import ast
import re
import sys

import pytest
from harness import ROOT

PUBLIC = {"kernwright.h", "kernwright/status.h"}
MAY_INCLUDE = {
    "core": {"core", "kernwright/status.h"},
    "generator": {"core", "generator"},
    "cache": {"core", "cache"},
    "runtime": {"core", "cache", "runtime", *PUBLIC},
    "runtime/jit": {"core", "cache", "runtime", "runtime/jit", "generator", *PUBLIC},
    "tuner": {"core", "cache", "runtime", "runtime/jit", "generator", "tuner", "templates", *PUBLIC},
    "python": {"python", *PUBLIC},
}
LIBRARIES = {
    r"lua\.h|lauxlib\.h|lualib\.h": {"generator", "tuner"},
    r"nvrtc\.h": {"generator"},
    r"sqlite3\.h": {"cache"},
    r"cuda\.h|cudaTypedefs\.h": {"runtime", "tuner"},
    r"cuda_runtime.*": set(),
}


def layer_of(path):
    return "runtime/jit" if path.is_relative_to(ROOT / "runtime/jit") else path.relative_to(ROOT).parts[0]


def trespasses(path, text):
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.M):
        ours = [found.resolve() for found in (path.parent / name, ROOT / name) if found.is_file()]
        used = name if name in PUBLIC else layer_of(ours[0]) if ours else None
        if (used and used not in MAY_INCLUDE[layer_of(path)]) or any(
            re.fullmatch(pattern, name) and layer_of(path) not in users for pattern, users in LIBRARIES.items()
        ):
            yield name


def c_files():
    return [path for folder in MAY_INCLUDE for path in (ROOT / folder).rglob("*.[ch]")]


def test_includes():
    assert len(c_files()) > 100
    assert [(path, name) for path in c_files() for name in trespasses(path, path.read_text())] == []


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("cache/a.c", '"generator/script.h"'),
        ("core/a.c", '"../cache/store.h"'),
        ("runtime/a.c", '"jit/maker.h"'),
        ("runtime/a.c", "<lua.h>"),
        ("python/a.c", "<core/json.h>"),
    ],
)
def test_a_trespass_is_seen(file, header):
    assert list(trespasses(ROOT / file, f"#include {header}")) == [header[1:-1]]


def test_no_c_file_names_a_kernel_but_the_commands_default():
    names = "|".join(path.stem for path in (ROOT / "scripts/kernels").glob("*.lua"))
    found = [(path.name, name) for path in c_files() for name in re.findall(f'"({names})"', path.read_text())]
    assert [entry for entry in found if entry != ("kernwright.h", "sparse_attention")] == [
        ("options.h", "sparse_attention")
    ]


def test_only_the_command_prints_or_exits():
    libraries = [path for path in c_files() if layer_of(path) != "tuner"]
    pattern = r"\b(printf|puts|perror|exit|_exit|abort)\(|\bstd(out|err)\b"
    assert [path for path in libraries if re.search(pattern, path.read_text())] == []


def test_the_package_leaves_the_database_to_the_library():
    allowed = (sys.stdlib_module_names - {"sqlite3"}) | {"torch", "cupy"}
    for path in (ROOT / "python/kernwright").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and node.level == 0 else []
            optional = {"transformers"} if path.name.startswith(("hf.", "_hf_")) else set()
            assert {name.split(".")[0] for name in names} <= allowed | optional, path
