"""Kernel scripts and templates, through `list`, `emit` and `build`."""

import re
import shutil

import pytest
from harness import PICK, RMS_NORM

SCRIPT = """\
local n, cols = dim.bucket("n"), dim.fixed("cols", {{ default = 4 }})
{before}
local spec = {{ name = "small", template = "small.cu", shape = {{ n, cols }}, args = {{ output("y", f32, {{ n }}) }} }}
function spec.plan(s) return {{ launch("f", {{ grid = s.n, block = 32 }}) }} end
spec.reference = spec.plan
{line_6}
return kernel(spec)
"""
FUNCTION = 'extern "C" __global__ void f() {}\n'


class Small:
    """A script whose line 6 may change `spec`, and a template, in a folder of their own."""

    def __init__(self, machine, folder):
        self.machine, self.folder, self.path = machine, folder, folder / "small.lua"

    def write(self, line_6="", template=FUNCTION, before="", headers=None):
        files = {"small.lua": SCRIPT.format(before=before, line_6=line_6), "small.cu": template} | (headers or {})
        for name, text in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_bytes(text.encode())
        return self

    def emit(self, *words, shape="8"):
        return self.machine.json("emit", self.path, "--shape", shape, *words)

    def lines(self):
        return [line for line in self.emit()["source"].splitlines() if not line.startswith("#line")]

    def build(self):
        return self.machine.json("build", self.path, "--shape", "8", "--arch", "sm_90a")

    def error(self, *words, command="emit"):
        done = self.machine.autotune(command, self.path, "--shape", "8", *words, code=None, timeout=60)
        assert done.returncode in (1, 2), done.stdout
        return done.stderr


@pytest.fixture
def small(no_gpu, tmp_path):
    return Small(no_gpu, tmp_path)


def plan_with(options):
    return f"function spec.plan(s, v) return {{ launch('f', {{ {options} }}) }} end"


def test_the_example_expands(no_gpu):
    got = no_gpu.json("emit", RMS_NORM, "--shape", "rows=100,cols=4096", "--set", "WIDTH=4")
    assert (got["key"], got["variant"]) == ("rows=65..128,cols=4096", {"threads": 256, "width": 4})
    assert re.findall(r"constexpr int \w+ = (\d+);", got["source"]) == ["4096", "256", "4"]
    assert re.findall(r"sum, (\d+)\)", got["source"]) == ["16", "8", "4", "2", "1"]
    assert (got["plan"]["launches"][0]["grid"], got["plan"]["launches"][0]["block"]) == (["rows", 1, 1], [256, 1, 1])


def test_dimensions_strides_and_optional_arguments(no_gpu):
    described = no_gpu.json("list", PICK)
    kinds = [f"{dim['name']} {dim['kind']}" for dim in described["dimensions"]]
    assert kinds == ["rows bucket", "cols fixed", "pages free", "bug choice", "bias choice"]
    got = no_gpu.json("emit", PICK, "--shape", "rows=3,cols=5,pages=9,bias=true")
    assert got["key"] == "rows=3..4,cols=5,bias=true"
    assert got["plan"]["workspace"] == [["*", ["*", 4, "rows"], 5]]
    gather, finish = got["plan"]["launches"]
    assert gather["params"][:4] == [
        {"argument": "source"},
        {"i64": "source_row"},
        {"argument": "picks"},
        {"i32": "pages"},
    ]
    assert gather["params"][4] == finish["params"][0] == {"region": 0}


def test_symbols_become_expressions(small):
    small.write(
        plan_with("grid = { -s.n % 3, max(s.n // 2, cdiv(7, 2)) }, block = 2^5, args = { wide(s.n) - 1, s.cols }")
    )
    step = small.emit()["plan"]["launches"][0]
    assert step["grid"] == [["%", ["-", 0, "n"], 3], ["max", ["//", "n", 2], 4], 1]
    assert (step["block"], step["params"]) == ([32, 1, 1], [{"i64": ["-", "n", 1]}, {"i32": 4}])


def test_dependent_launch_is_dropped_before_hopper(small):
    small.write(plan_with("grid = 1, block = 32, dependent = true"))
    assert [small.emit("--arch", a)["plan"]["launches"][0]["dependent"] for a in ("sm_89", "sm_90a")] == [False, True]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("block = 32, smem_bytes = 99 * 1024 + 1", "needs 101377 bytes of shared memory, and sm_89 has 101376"),
        ("block = { 32, 33 }", "at most 1024 threads"),
        ("block = { 1, 1, 65 }", "at most 64 along z"),
        ("block = 32, cluster = 2", "sm_89 has no clusters of 2"),
    ],
)
def test_a_plan_that_the_target_cannot_run_declines(small, options, reason):
    assert reason in small.write(plan_with("grid = 2, " + options)).error("--arch", "sm_89")


def test_the_nearest_variant_stands_in_for_the_default(small):
    small.write(
        "spec.space = { { 'a', { 16, 1, 2, 4, 8, 32, 64 }, range = { 1, 64 } }, { 'b', { 'x', 'y' } } }\n"
        "function spec.default(s, bounds) return { b = bounds.n.max > 8 and 'y' or nil } end\n"
        "function spec.decline(s, v)\n"
        "  return (s.cols % v.a ~= 0 or s.cols == 6 and v.b == 'x') and 'a must divide cols' end"
    )
    assert small.emit(shape="8x64")["variant"] == {"a": 16, "b": "x"}
    assert small.emit(shape="9x64")["variant"] == {"a": 16, "b": "y"}
    assert small.emit(shape="8x12")["variant"] == {"a": 4, "b": "x"}
    assert small.emit(shape="8x6")["variant"] == {"a": 2, "b": "y"}
    assert small.emit("--set", "a=3", shape="8x6")["variant"] == {"a": 3, "b": "y"}
    assert "small declines n=5..8,cols=4 with a=8 on sm_90a: a must divide cols" in small.error("--set", "a=8")
    assert "a is from 1 to 64" in small.error("--set", "a=65")
    assert "b is one of x, y" in small.error("--set", "b=z")


@pytest.mark.parametrize(
    ("line_6", "line", "words"),
    [
        ("local = 1", 6, "expected"),
        ("error({})", 6, "an error of type table"),
        ("dim.fixed('a', { mxa = 3 })", 6, 'no option "mxa" (options: default, max, min, multiple_of)'),
        ("dim.fixed('a', { default = 9, max = 8 })", 6, "from 1 to 8"),
        ("dim.bucket('a', { edges = { 4, 4 } })", 6, "ascends"),
        ("dim.choice('a', { 'x', 'X' })", 6, "twice"),
        ("dim.free('two words')", 6, "needs a name"),
        ("input('x', f23, { n })", 6, "needs an element type"),
        ("input('x', f32, { n / 2 })", 6, "divide it with //"),
        ("input('x', f32, { n }, { steers = true })", 6, "must be i32 or i64"),
        ("scalar('x', i32, 1.5)", 6, "must be whole"),
        ("dim.choice('a', { 1, 2 }, { default = 2 })", 6, "dim.choice() has too many arguments: it takes 2"),
        ("scalar('x', f32, 1, { optional = true })", 6, "scalar() has too many arguments: it takes 3"),
        ("input('x', i32, { n }, { steers = true, points_into = { dim.free('p'), unit = 64 } })", 6, "has a name"),
        ("spec.space = { { 'a', { 2, 4 }, range = { 2, 8, 2 } } }", 7, "the range of a has more than"),
        ("spec.space = { { 'a', { 1, 2, 3 } }, { 'b', { 1 }, only = { 'a', 1, 2 } } }", 7, '"only" of b has more than'),
        ("spec.args[2] = input('N', f32, { n })", 6, '"N" is already taken'),
        ("spec.args[2] = input('x', f32, { dim.free('m') })", 6, '"m" is not a number in the kernel\'s shape'),
        ("spec.tolerence = {}", 7, 'no option "tolerence"'),
        ("spec.tolerance = { x = { abs = 1 } }", 7, "not an output"),
        ("spec.plan = nil", 7, 'no "plan"'),
        ("spec.template = 'absent.cu'", 7, 'no template "absent.cu"'),
        ("spec.template = '.'", 7, "cannot read"),
        ("function spec.default() return { wraps = 1 } end", 7, 'no parameter "wraps"'),
        ("function spec.default() return { 64 } end", 6, "values by name"),
        ("function spec.decline() return true end", 6, "must return a string"),
        ("function spec.decline(s, v) return v.tile end", 6, 'the variant has no "tile"'),
        ("function spec.decline(s) s.cols = 1 end", 6, "read-only"),
        ("function spec.decline(s) return s.n == 8 and 'no' end", 6, '"n" is known only at launch'),
        ("function spec.decline() return n % 2 == 1 and 'odd' end", 6, '"n" is a symbol here'),
        ("function spec.constants() return { even = cols % 2 == 0 } end", 6, "read s.cols"),
        ("function spec.plan() return {} end", 6, "a list of 1 to 8 launches"),
        (plan_with("grid = s.n > 4 and 1 or 2, block = 32"), 6, "cannot be compared"),
        (plan_with("grid = 1, block = s.n"), 6, "cannot depend on a run-time dimension"),
        (plan_with("grid = 1.5, block = 32"), 6, "whole number or a symbol, not 1.5"),
        (plan_with("block = 32"), 6, "launch() needs the grid"),
        (plan_with("grid = max(1, 2, s.n), block = 32"), 6, "max() has too many arguments: it takes 2"),
        (plan_with("grid = 1 + s.rotation, block = 32"), 6, '"rotation" is for input generators'),
        (
            "spec.args[2] = input('x', f32, { n, cols }, { strides = { 'row' } }) "
            + plan_with("grid = 1, block = 32, args = { workspace(wide(s.n * s.row)) }"),
            6,
            'size cannot depend on the stride "row"',
        ),
        (plan_with("grid = dim.free('m') + 1, block = 32"), 6, '"m" is not a number'),
        (plan_with("grid = 1, block = 32, args = { 'z' }"), 6, 'no argument "z"'),
        (plan_with("grid = 1, block = 32, args = { 'y', nil, 1 }"), 6, "entry 2"),
        (plan_with("grid = 1, block = 32, args = { 1 << 31 }"), 6, "pass it with wide()"),
        (plan_with("grid = 1, block = 32, args = { 0xFFFFFFFF }"), 6, "or to an unsigned int as -1"),
    ],
)
def test_a_script_error_names_its_line(small, line_6, line, words):
    assert re.search(rf"small\.lua:{line}: .*{re.escape(words)}", small.write(line_6).error())


@pytest.mark.parametrize(
    ("line_5", "words"),
    [
        ("${s.n}", "known only at launch"),
        ("//% if s.n == 8 then end", "known only at launch"),
        ("${s.col}", 'the shape has no "col"'),
        ("${c.size}", 'constants has no "size"'),
        ("${absent}", "is nil"),
        ("${{}}", "is table"),
        ("${1 / 0}", "not a finite number"),
        ("${'a\\0b'}", "zero byte"),
        ("${1 +}", "unexpected symbol"),
        ("${s.cols", "no closing brace"),
        ("//% end", "expected"),
        ('#include "."', "cannot read"),
        ("//% for i = 1, 9 do __emit(5, ('x'):rep(1 << 20)) end", "larger than the limit"),
    ],
)
def test_a_template_error_names_its_line(small, line_5, words):
    small.write(template=f"//% for i = 1, 3 do\n// ${{i}}\n//% end\n\n{line_5}\n// the end\n")
    assert re.search(rf"small\.cu:5: .*{re.escape(words)}", small.error())


@pytest.mark.parametrize(
    ("template", "place"),
    [
        ("//% for i = 1, 3 do\nusing A${i} = int;\n//% end\nconst int b = oops;\n", "small.cu(4)"),
        ("//% for i = 1, 3 do\nconst int a = 1;\n//% end\n", "small.cu(2)"),
        ('#include "good.cuh"\nconst int b = oops;\n', "small.cu(2)"),
        ('\n#include "parts/outer.cuh"\n', "parts/bad.cuh(3)"),
        ('#if 0\n#include "good.cuh"\n#else\nconst int b = oops;\n#endif\n', "small.cu(4)"),
        ("#define A \\\n//% for i = 1, 5 do\n ${i} + \\\n//% end\n 0\nconst int b = A + oops;\n", "small.cu(6)"),
        ("\n${'using A = int;\\n\\nconst int b = oops;'}\n", "small.cu(2)"),
        ('\n#include "absent.cuh"\n', "small.cu(2)"),
        ("__device__ void g() { int error; }\nconst int b = oops;\n", "small.cu(2)"),
        ("__global__ void g() {}\n", 'small.lua:4: the template has no extern "C"'),
    ],
)
def test_a_cuda_error_names_its_line(small, template, place):
    headers = {
        "good.cuh": "\n" * 9,
        "parts/outer.cuh": '#include "bad.cuh"\n',
        "parts/bad.cuh": "\n\nconst int b = oops;\n",
    }
    message = small.write(template=template, headers=headers).error("--arch", "sm_90a", command="build")
    assert re.search(r"[\w/]+\.(cuh?\(|lua:).*", message)[0].startswith(place), message


def test_values_are_written_as_cpp(small):
    small.write(
        "function spec.constants(s) return { half = s.cols / 2 } end",
        "${c.half} ${0.1} ${1 / 3} ${1e30} ${-7 // 2} ${1 < 2} ${({ '}' })[1]} $ { } \"\\n\" ${'$'}{x} é",
    )
    assert small.lines() == ['2.0 0.1 0.3333333333333333 1e+30 -4 true } $ { } "\\n" ${x} é']


def test_a_script_sees_nothing_outside(small):
    names = "io os debug package load loadfile dofile print collectgarbage coroutine host _G getmetatable next"
    names = [*names.split(), "string.dump", "('').dump", "math.random"]
    assert small.write(template="".join(f"${{type({name})}}\n" for name in names)).lines() == ["nil"] * len(names)
    small.path.write_bytes(b"\x1bLuaT")
    assert "attempt to load a binary chunk" in small.error()


@pytest.mark.parametrize(
    ("line_6", "words"),
    [
        ("while true do pcall(function() while true do end end) end", "small.lua:6: the script ran past its limit"),
        ("table.move({}, 1, 1 << 62, 1)", "small.lua:6: the script ran past its limit"),
        ("local t = {} for i = 1, 99 do t[i] = ('x'):rep(1 << 20) end", "64 MiB of memory"),
        ("assert(pcall(string.rep, 'x', 1 << 27))", "memory"),
        ("local function f() return 1 + f() end f()", "small.lua"),
        ("local meta = { __gc = false } setmetatable({}, meta) meta.__gc = error", "finalizer"),
        ("setmetatable({}, { __mode = 'v' })", "weak table"),
        ("local text = ('%p'):format({})", "small.lua:6: an address"),
        ("for _ in pairs({ [{}] = 1 }) do end", "no repeatable order"),
    ],
)
def test_the_sandbox_stops_a_script(small, line_6, words):
    assert words in small.write(line_6).error()


def test_nothing_that_a_template_sees_differs_between_runs(small):
    template = """\
//% local map, keys = { z = 1, b = 1, a = 1, gone = 1, Z = 1, [2] = 1, [-1] = 1, [true] = 1 }, {}
//% for key in pairs(map) do keys[#keys + 1], map.gone = tostring(key), nil end
${table.concat(keys, " ")}
${tostring({})} ${("%s %s %d%%p"):format({}, type, 3)}${(""):rep(1 << 62)}
//% local list = {} for i = 1, 300 do list[i] = i end
//% table.sort(list, function(a, b) return a % 3 < b % 3 end)
${table.concat(list, " ")}
${table.concat(table.move({ 1, 2, 3 }, 1, 3, 2))} ${table.concat(table.move({ 1, 2, 3 }, 2, 3, 1))}
"""
    stable = " ".join(map(str, sorted(range(1, 301), key=lambda i: i % 3)))
    assert small.write(template=template).lines() == [
        "true -1 2 Z a b z",
        "table table function 3%p",
        stable,
        "1123 233",
    ]


def test_output_does_not_depend_on_the_run_or_the_folder(no_gpu, tmp_path):
    moved = tmp_path / 'a "b" é'
    shutil.copytree(PICK.parent, moved)
    for file in moved.glob("pick.*"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    for command in (["list"], ["emit", "--shape", "8"]):
        here = no_gpu.autotune("--json", *command, PICK).stdout
        assert no_gpu.autotune("--json", *command, moved / "pick.lua").stdout == here
        assert no_gpu.autotune("--json", *command, "pick.lua", cwd=moved).stdout == here


def test_the_revision_follows_every_file(small):
    headers = {"a.cuh": '#include "parts/b.cuh"\n', "parts/b.cuh": "", "support.cu": "", "unused.cuh": ""}
    small.write("spec.support = 'support.cu'", '#include "a.cuh"\n', headers=headers)
    seen = {small.machine.json("list", small.path)["revision"]}
    for name in ["small.lua", "small.cu", *headers]:
        with (small.folder / name).open("a") as file:
            file.write("\n")
        revision = small.machine.json("list", small.path)["revision"]
        assert (revision in seen) == (name == "unused.cuh"), name
        seen.add(revision)


def test_headers_are_inlined_once_or_each_time(small):
    headers = {
        "once.cuh": '#pragma once\nonce\n#include "parts/back.cuh"\n',
        "parts/back.cuh": '#include "../once.cuh"\n#include "../small.cu"\nback ${not_expanded}',
        "each.cuh": "each\n",
    }
    template = '#include "once.cuh"\n # include "./parts/../once.cuh"\n#include "each.cuh"\n#include "each.cuh"\n'
    assert small.write(template=template, headers=headers).lines() == ["once", "back ${not_expanded}", "each", "each"]


@pytest.mark.parametrize(
    "template",
    [
        '#if 0\n#include "one.cuh"\n#endif\n#include "one.cuh"\n',
        '#if 1\n#include "one.cuh"\n#endif\n#include "one.cuh"\n#include "one.cuh"\n',
        '${\'#if 0\\n#if 0\\n#endif\'}\n#include "one.cuh"\n#endif\n#include "one.cuh"\n',
        '/*\n#include "one.cuh"\n*/\n#include "one.cuh"\n',
        '#include "one.cuh" /* a comment\nthat runs on */\n',
        'constexpr char quote = \'"\', text[] = "/*";\n#include "one.cuh"\n',
        'constexpr char text[] = R"x(/*)"\n//% for i = 1, 2 do\n${i}\n//% end\n)x";\n'
        'static_assert(sizeof text == 10);\n#include "one.cuh"\n',
    ],
    ids=["skipped", "taken", "from_a_value", "in_a_comment", "before_a_comment", "after_a_quote", "after_a_raw_string"],
)
def test_a_header_arrives_exactly_once(small, template):
    headers = {"one.cuh": "#pragma once\nconstexpr int ONE = 1;\n"}
    small.write(template=template + "static_assert(ONE == 1);\n" + FUNCTION, headers=headers)
    assert small.build()[0]["launches"][0]["function"] == "f"


def test_toolkit_and_built_in_headers_work_together(small):
    template = """\
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include "common/copy.cuh"
#include "common/launch.cuh"
#include "common/mma.cuh"
extern "C" __global__ void f(__nv_bfloat16* y) { y[0] = __float2bfloat16(exp2_fast(__bfloat162float(y[1]))); }
"""
    assert "small.lua:4: f takes 1 parameters, but the plan passes 0" in small.write(template=template).error(
        command="build"
    )
    plan = 'function spec.plan() return { launch("f", { grid = 1, block = 32, args = { "y" } }) } end'
    assert small.write(plan, template).build()[0]["launches"][0]["registers"] > 0


def test_a_module_is_loaded_once_and_is_part_of_the_revision(small):
    def revision(text):
        before = 'local a, b = require("lib/size"), require("lib/size"); assert(a == b); SIZE = a.size'
        small.write(before=before, template="${SIZE}", headers={"lib/size.lua": text})
        return small.machine.json("list", small.path)["revision"]

    first = revision("return { size = cdiv(9, 2) }")
    assert small.lines() == ["5"]
    assert revision("return { size = 6 }") != first


@pytest.mark.parametrize(
    ("line", "module", "words"),
    [
        ('require("absent")', "", "small.lua:6: cannot read"),
        ("require(5)", "", "small.lua:6: require() takes"),
        ('require("m")', "\nerror('no')", "m.lua:2: no"),
        ('require("m")', "return io.open('x')", "m.lua:1:"),
        ('require("m")', 'return require("m")', 'm.lua:1: "m" requires itself'),
        ('require("m")', 'N = (N or 0) + 1; require(("./"):rep(N) .. "m")', "at most 128 files"),
        ('function spec.plan() require("m") end', "", "only while the script loads"),
    ],
)
def test_a_bad_module_is_refused(small, line, module, words):
    assert words in small.write(line, headers={"m.lua": module}).error()
