"""The tests' own cache of NVRTC's results must give what NVRTC gives."""

import ctypes
from pathlib import Path

import pytest
from harness import BUILD

SOURCE = 'extern "C" __global__ void store(int *out) { *out = VALUE; }'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    monkeypatch.setenv("NVRTC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compile_with_cache(source, *options):
    """The result, the log, the PTX and the cubin."""
    nvrtc, program, size = ctypes.CDLL(BUILD / "stand_in/libnvrtc_cache.so"), ctypes.c_void_p(), ctypes.c_size_t()
    words = [word.encode() for word in ("--gpu-architecture=sm_80", "--ptxas-options=-v", *options)]
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None) == 0
    parts = [nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))]
    for part in ("ProgramLog", "PTX", "CUBIN"):
        nvrtc[f"nvrtcGet{part}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{part}"](program, buffer)
        parts.append(buffer.raw)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return parts


def test_a_repeat_is_read_back_and_any_change_is_compiled(folder):
    first = compile_with_cache(SOURCE, "-DVALUE=1234")
    (stored,) = folder.iterdir()
    assert compile_with_cache(SOURCE, "-DVALUE=1234") == first

    stored.write_bytes(stored.read_bytes().replace(b"1234;", b"4321;"))
    assert b"4321;" in compile_with_cache(SOURCE, "-DVALUE=1234")[2]
    assert b"5678;" in compile_with_cache(SOURCE, "-DVALUE=5678")[2]
    assert b"1235;" in compile_with_cache(SOURCE.replace("VALUE", "VALUE + 1"), "-DVALUE=1234")[2]


@pytest.mark.parametrize(("line", "options"), [("# include <value.h>\n", []), ("", ["--pre-include=value.h"])])
def test_a_compile_that_reads_a_file_is_not_cached(folder, line, options):
    for value in (1234, 5678):
        Path(folder.parent, "value.h").write_text(f"#define VALUE {value}\n")
        assert b"%d;" % value in compile_with_cache(line + SOURCE, f"-I{folder.parent}", *options)[2]
