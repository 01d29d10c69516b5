"""A script's `include` and `options`, CUDA's own headers, warnings, and what `emit` gives. They need no GPU."""

import re
import shutil
import subprocess
import time
from importlib.metadata import files

import pytest
from picks import count, refusal

from scripts import FIELDS_LINE, SHAPE, SOURCE, fill, write

SPACE = 'space = { { "VALUE", { 1111, 2222 } } }, '
INCLUDE = 'include = { "inc" },'


def ptx(machine, script, *words, **options):
    return machine.json("emit", script, *SHAPE, "--ptx", *words, **options)["ptx"]


def stored_value(machine, script, *words, **options):
    return int(re.search(r"mov\.\w+\s+%r\d+, (\d+);", ptx(machine, script, *words, **options))[1])


def revision(machine, script):
    return machine.json("list", script)["revision"]


@pytest.mark.parametrize(
    "options",
    [
        "v",
        '{ false, "-DVALUE=" .. v.VALUE }',
        '{ "-D", "VALUE=" .. v.VALUE }',
        '{ "--define-macro=VALUE=" .. v.VALUE }',
    ],
)
def test_a_macro_from_the_options_wins_over_the_sources_own(compiler, tmp_path, options):
    head = '#include <stdio.h>\n#define VALUE \\\n  7 /* the\n default */\n#include "own.h"\n#define VALUES 1'
    fields = f"{SPACE}options = function(s, v) return {options} end,"
    script = fill(tmp_path, fields, head, {"own.h": "  # define VALUE 8\n"})
    assert stored_value(compiler, script, "--set", "VALUE=2222") == 2222


@pytest.mark.parametrize(
    "head",
    [
        "#ifdef T\n#undef T\n#endif\n#define T 7\n#undef T\n#undef T\nconst int T = 1;\n#define T 8\n#define VALUE T",
        '#include "cuda_fp16.h" /* has\n templates */\n#include <cooperative_groups.h>\n#define T 7\n#define VALUE T',
        '#include "reads.h"\n#define T 7',
        "#define VALUE T\n#define __CUDA_NO_HALF_OPERATORS__\n#include <cuda_fp16.h>\n#define T 7\n"
        "__device__ __half operator+(const __half& a, const __half&) { return a; }",
    ],
)
def test_a_macro_holds_wherever_the_sources_own_would(compiler, tmp_path, head):
    fields = INCLUDE + "options = { T = 2222, __CUDA_NO_HALF_OPERATORS__ = true },"
    script = fill(tmp_path, fields, head, {"inc/reads.h": "const int VALUE = T;"})
    assert stored_value(compiler, script) == 2222


def test_macros_of_each_type_and_the_lines_after_them(no_gpu, tmp_path):
    fields = 'options = { VALUE = 3, ON = true, OFF = false, HALF = 0.1, T = "long long", width = 2, "-std=c++20" },'
    head = "#define ON 0\nstatic_assert(ON && !OFF && HALF == 0.1 && sizeof(T) == 8 && width == 2 && __LINE__ == 2);"
    done = no_gpu.autotune("build", fill(tmp_path, fields, head + "constinit __device__ int f;"), *SHAPE)
    assert "warning" not in done.stderr


def test_an_option_is_a_parameter_and_counts_in_the_identity(compiler, tmp_path):
    fields = (
        'space = { { "fast", { false, true } } }, options = function(s, v) return { v.fast and "--use_fast_math" } end,'
    )
    script = fill(tmp_path, fields, "#define VALUE sqrtf(y[0])")
    assert "sqrt.rn" in ptx(compiler, script) and "sqrt.approx" in ptx(compiler, script, "--set", "fast=true")
    codes = set()
    for fast in "false", "true":
        compiler.autotune("build", script, *SHAPE, "--set", f"fast={fast}")
        codes.update(compiler.sql("SELECT code FROM build JOIN cubin ON id = cubin_id"))
    assert len(codes) == 2


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ('options = { "--fast" },', "unrecognized option --fast"),
        ('options = function() return { "-Xptxas", "--fast" } end,', "Unknown option"),
        ('options = { "--maxrregcount=many" },', "expects an integer"),
        ('options = { "-Iinc" },', "list the folder in `include`"),
        ('options = { "--pre-include=a.h" },', "#include the header"),
        ('options = { "-arch=sm_80" },', "that of --arch"),
        ('options = { "-dlto" },', "never linked"),
        ('options = "-G",', "must be a list"),
        ("options = { 3 },", "must be one option"),
        ('options = { ["a b"] = 1 },', "not the name of a macro"),
        ('options = { A = "1\\n#error" },', "one line of text"),
        ("options = function() return 1 end,", "must return a table"),
        ('include = { "absent" },', 'include folder "absent"'),
        ('include = { "fill.cu" },', "Not a directory"),
        ("include = { 1 },", "path of a folder"),
    ],
)
def test_a_bad_option_or_folder_is_refused_with_its_line(compiler, tmp_path, fields, complaint):
    message = refusal(compiler, "build", fill(tmp_path, fields, "#define VALUE 1"), *SHAPE)
    assert message.startswith(FIELDS_LINE + ": ") and complaint in message


@pytest.mark.parametrize("bad", ['"--fmad=maybe"', '"--fmadd"', '"-Iinc"'])
def test_among_several_options_the_line_is_that_of_the_bad_one(compiler, tmp_path, bad):
    fields = f'options = function() return {{ "--ftz=true",\n-- {bad} is wrong\n{bad},\n"-w" }} end,'
    assert refusal(compiler, "build", fill(tmp_path, fields), *SHAPE).startswith("fill.lua:7: ")


def test_a_macro_that_a_header_would_silently_replace_is_refused(no_gpu, tmp_path):
    script = fill(tmp_path, INCLUDE + "options = { VALUE = 1 },", "#include <a.h>", {"inc/a.h": "#define VALUE 2\n"})
    assert re.search(r"set VALUE, but .*inc/a.h\(1\) defines it again", refusal(no_gpu, "build", script, *SHAPE))


@pytest.mark.parametrize(
    "head",
    [
        "#include <lib/a.h>",
        '#include "lib/a.h"',
        '#include "inc/lib/a.h"\n#include <lib/a.h>',
        "#define NAME <lib/a.h>\n#include NAME",
        '#include <lib/${"a"}.h>',
        '#include "common/reduce.cuh"',
    ],
)
def test_an_edit_to_a_header_recompiles(compiler, tmp_path, head):
    headers = {
        "inc/common/reduce.cuh": "#include <lib/a.h>\n",
        "inc/lib/a.h": '#pragma once\n#include "../b.h"\nstruct Once {};\n',
        "inc/b.h": "constexpr int VALUE = 1111;\n",
    }
    script, codes = fill(tmp_path, INCLUDE, head, headers), set()
    for value in 1111, 2222:
        write(tmp_path, {"inc/b.h": f"constexpr int VALUE = {value};\n"})
        compiler.autotune("build", script, *SHAPE)
        codes.update(compiler.sql("SELECT code FROM build JOIN cubin ON id = cubin_id"))
    assert len(codes) == 2 == count(compiler, "revision")


@pytest.mark.parametrize("head", ['#include <lib/a.h>\n#include "lib/b.h"', "#define A <lib/a.h>\n#include A"])
def test_headers_may_start_with_a_byte_order_mark(no_gpu, tmp_path, head):
    headers = {
        "inc/lib/a.h": '#include "b.h"\n#include "../b.h"\nconstexpr int VALUE = NEAR + FAR;\n',
        "inc/lib/b.h": '#pragma once\n#if __has_include("a.h")\nconstexpr int NEAR = 1000;\n#endif\n',
        "inc/b.h": "#include <lib/b.h>\nconstexpr int FAR = 234;\n",
    }
    script = fill(tmp_path, INCLUDE, head, headers)
    for name in ("inc/lib/b.h", "inc/b.h"):
        (tmp_path / name).write_bytes(headers[name].replace("\n", "\r\n").encode("utf-8-sig"))
    assert stored_value(no_gpu, script) == 1234
    (tmp_path / "inc/b.h").write_bytes((headers["inc/b.h"] + "mistake;\n").encode("utf-8-sig"))
    assert re.search(r"inc/b\.h.3\b", no_gpu.autotune("emit", script, *SHAPE, "--ptx", code=1).stderr)


def test_only_the_headers_that_can_be_reached_count_and_not_their_place(no_gpu, tmp_path):
    headers = {"inc/a.h": '#include "a.h"\n#if __has_include(<later.h>)\n#endif\n'}
    script = fill(tmp_path / "here", 'include = { "first", "inc" },', "#include <a.h>", headers | {"first/x": ""})
    before = revision(no_gpu, script)
    write(script.parent, {"inc/unused.h": "int"})
    assert revision(no_gpu, shutil.copytree(script.parent, tmp_path / "there") / script.name) == before
    for name in "inc/later.h", "first/a.h":
        write(script.parent, {name: ""})
        assert before != (before := revision(no_gpu, script))


def test_a_header_that_changes_under_a_compile_is_noticed(no_gpu, tmp_path):
    script = fill(tmp_path, INCLUDE, "#include <a.h>", {"inc/a.h": "#define VALUE 1\n"})
    begun, hold = tmp_path / "compiles", tmp_path / "compiles.hold"
    hold.touch()
    words = [no_gpu.build / "bin/autotune", "build", script, *SHAPE]
    with subprocess.Popen(words, env=no_gpu.environment(NVRTC_COUNT=begun), stderr=subprocess.PIPE, text=True) as build:
        while not begun.exists() and build.poll() is None:
            time.sleep(0.01)
        write(tmp_path, {"inc/a.h": "#define VALUE 2\n"})
        hold.unlink()
        assert "a.h has changed since the script was loaded" in build.stderr.read()
    assert count(no_gpu, "cubin") == 0


def test_the_current_folder_is_not_searched(compiler, tmp_path):
    script = fill(tmp_path / "kernel", head='#include "stray.h"')
    write(tmp_path, {"stray.h": "#define VALUE 1\n"})
    assert 'open source file "stray.h"' in refusal(compiler, "build", script, *SHAPE, cwd=tmp_path, code=1)


def test_the_toolkits_headers_work_beside_ours_and_the_c_librarys(compiler, tmp_path):
    names = "stdio.h math.h stdint.h float.h cstdint algorithm type_traits cuda.h cuda_runtime.h mma.h"
    names += " cooperative_groups.h cub/cub.cuh"
    head = "".join(f"#include <{name}>\n" for name in names.split()) + '#include "common/prelude.cuh"\n'
    head += "static_assert(std::is_same<std::int64_t, int64_t>::value && sizeof(CUtensorMap) == std::max(128, 1));\n"
    head += "__shared__ cub::WarpReduce<float>::TempStorage room;\n#define VALUE cub::WarpReduce<float>(room)"
    head += ".Sum(fminf(INFINITY, FLT_MAX) * cooperative_groups::this_thread_block().thread_rank())"
    done = compiler.autotune("emit", fill(tmp_path, head=head), *SHAPE, "--ptx")
    assert "shfl.sync" in done.stdout and "warning" not in done.stderr


def test_the_c_librarys_headers_declare_their_names(compiler, tmp_path):
    head = "".join(f"#include <{name}>\n" for name in ("stdbool.h", "stddef.h", "cstdio", "cstdlib", "cstring"))
    head += "using std::printf, std::memcpy, std::memset, std::malloc, std::free;\n"
    head += "struct S { char a[2222], b; };\nconstexpr std::size_t VALUE = offsetof(S, b);"
    assert stored_value(compiler, fill(tmp_path, head=head)) == 2222


def test_the_maths_functions_work_with_and_without_std(compiler, tmp_path):
    head = "#include <cmath>\n#include <cstdint>\nusing namespace std;\n"
    head += "static_assert(sizeof(std::exp(1.0f)) == 4 && sizeof(pow(2.0, 2)) == 8 && sizeof(std::sqrt(4)) == 8);\n"
    head += "#define VALUE (sqrt((float)y[0]) + std::fmax(1.0f, y[1]) + std::isnan(1.0f) + abs(y[2]))"
    done = compiler.autotune("emit", fill(tmp_path, head=head), *SHAPE, "--ptx")
    assert "sqrt.rn.f32" in done.stdout and "max.f64" in done.stdout and "warning" not in done.stderr


SERIALIZED = r"""
__device__ __noinline__ int other(float x) { return x; }
__device__ int product(int* y) {
  int unused;
  float d[4] = {};
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0,%1,%2,%3}, %4, %4, 1, 1, 1, 0, 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"((long long)y[0]));
  const int early = other(d[0]);
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
  return early + d[1];
}
#define VALUE product(y)
"""


def test_warnings_are_shown_once_and_again_from_the_database(no_gpu, tmp_path):
    script = fill(tmp_path, head=SERIALIZED)
    for _ in range(2):
        shown = no_gpu.autotune("build", script, *SHAPE).stderr
        assert (
            shown.count("instructions are serialized") == 1 == shown.count('fill.cu(4): warning #177-D: variable "un')
        )
    (built,) = no_gpu.json("build", script, *SHAPE)
    assert len(built["launches"][0]["warnings"]) == 2


@pytest.mark.parametrize("command", [("build",), ()])
def test_with_no_gpu_the_support_template_is_compiled_too(compiler, tmp_path, command):
    def build(support):
        script = fill(tmp_path, 'support = "support.cu", options = { VALUE = 1 },', files={"support.cu": support})
        return compiler.autotune(*command, script, *SHAPE, code=None)

    assert 'support.cu(2): error: identifier "nothing"' in build(SOURCE + "__device__ int x = nothing;").stderr
    assert "fill.lua:1: " in build(SOURCE.replace("fill", "misspelt")).stderr
    assert count(compiler, "build") == 0
    assert build(SOURCE).returncode == 0


def test_line_information_names_the_template_from_any_folder(compiler, tmp_path):
    script = fill(tmp_path / "kernel", 'options = { "-lineinfo", VALUE = 1 },', "//% for i = 1, 9 do\n\n//% end")
    text = ptx(compiler, "kernel/fill.lua", cwd=tmp_path)
    number = re.search(rf'\.file\s+(\d+) "{script.with_suffix(".cu")}"', text)[1]
    assert set(re.findall(rf"\.loc\s+{number} (\d+)", text)) == {"4"}


def test_sass_needs_a_disassembler(compiler, tmp_path):
    (nvdisasm,) = (file.locate() for file in files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm")
    words = ("emit", fill(tmp_path, "options = { VALUE = 0x1234 },"), *SHAPE, "--sass")
    listing = compiler.autotune(*words, PATH=nvdisasm.parent).stdout
    assert re.search(r"STG\.E.*EXIT", listing, re.S) and re.search(r'File ".*fill.cu", line 2', listing)
    assert "not both" in refusal(compiler, *words, "--ptx")
    write(tmp_path, {"bin/nvdisasm": "#!/bin/sh\necho too old >&2; exit 1"})
    (tmp_path / "bin/nvdisasm").chmod(0o755)
    assert "nvdisasm failed: too old" in refusal(compiler, *words, PATH=tmp_path / "bin", code=1)
