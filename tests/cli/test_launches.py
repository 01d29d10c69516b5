"""What a plan may pass to its code, and what it is told when it cannot. tests/runtime/test_launches.c runs it all."""

import json
import re
import sys
from dataclasses import replace

import pytest
from harness import BUILD, ROOT, gpu_capability

FILTER = ROOT / "tests/kernels/filter.lua"
PRODUCT = ROOT / "tests/examples/product.lua"
NEIGHBOUR = 4  # kw_origin
SCRIPT = """\
local n, cols = dim.bucket("n"), dim.free("cols", {{ default = 8, multiple_of = 4 }})
local spec = {{ name = "one", template = "one.cu", shape = {{ n, cols }} }}
spec.args = {{ output("y", f32, {{ n, cols }}), input("h", f16, {{ 4, cols }}), scalar("eps", f32, 1),
              input("w", f32, {{ 4 }}, {{ align = 4 }}), scalar("k", i32, 1) }}
function spec.plan(s) return {{ launch("{name}", {{ grid = 1, block = 32, {options} }}) }} end
function spec.reference(s) return {{ launch("nothing", {{ grid = 1, block = 1 }}) }} end
{last}
return kernel(spec)
"""
TYPES = """
struct P { int n; float a[2]; struct { const float* x; } in; };
struct alignas(64) Map { char bytes[128]; };
enum class Mode : short { A };
__constant__ float table[3];
__constant__ int ints[4];
__constant__ const float* place;
extern "C" __global__ void nothing() {}
"""


def write(folder, options, code="__global__ void f() {}", name="f", last=""):
    (folder / "one.cu").write_text(TYPES + code)
    (folder / "one.lua").write_text(SCRIPT.format(name=name, options=options, last=last))
    return folder / "one.lua"


def refusal(machine, command, script, *words, **options):
    done = machine.autotune(*command.split(), script, "--shape", "8", *words, code=None, **options)
    assert done.returncode in (1, 2), done.stdout
    return done.stderr


@pytest.mark.parametrize(
    ("parameters", "args", "words"),
    [
        (
            "int, float",
            '"eps", s.n',
            'parameter 1 of f is a signed 32-bit integer, but the plan passes the f32 scalar "eps"',
        ),
        ("float", "s.n", "is a float, but the plan passes a 32-bit integer"),
        ("float", '"k"', 'is a float, but the plan passes the i32 scalar "k"'),
        ("double", '"eps"', "is a double, but"),
        ("int", "0.5", "but the plan passes the float 0.5"),
        ("size_t", "s.n", "is an unsigned 64-bit integer, but the plan passes a 32-bit integer; pass it with wide()"),
        ("float*, long long", 'wide(s.n), "y"', "parameter 1 of f is a pointer, but the plan passes a 64-bit integer"),
        ("long long", '"y"', 'but the plan passes the tensor "y"'),
        ("const Map*", 'tensor_map("y", { box = { 1, 4 } })', "is a pointer, but the plan passes a tensor map"),
        ("int", "{}", "but the plan passes a struct"),
        ("P", '{ ["in"] = { x = "eps" } }', "member in.x of parameter 1 of f is a pointer, but"),
        ("P", "{ a = { 1.0, 2.0, 3.0 } }", "member a of parameter 1 of f is an array of 2"),
        ("P", "{ a = 1.0 }", "is an array of 2"),
        ("P", "{ m = 1 }", 'class "P" has no member "m"'),
        ("int", "1, 2", "f takes 1 parameters, but the plan passes 2"),
    ],
)
def test_a_wrong_type_does_not_build(compiler, tmp_path, parameters, args, words):
    script = write(tmp_path, f"args = {{ {args} }}", f"__global__ void f({parameters}) {{}}")
    assert re.search(rf"one\.lua[:(]5\b.*{re.escape(words)}", refusal(compiler, "build", script, "--arch", "sm_90a"))


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("f", 'constant = { table = "w" }', 'the variable table has 12 bytes, but the tensor "w" has 16'),
        ("f", 'constant = { table = "h" }', 'is a float, but the plan passes the tensor "h" of f16'),
        ("f", 'constant = { ints = "w" }', 'but the plan passes the tensor "w" of f32'),
        ("f", 'constant = { place = "w" }', "the variable place is a pointer"),
        ("f", 'constant = { absent = "w" }', 'identifier "absent" is undefined'),
        ("g<float>", "", 'function template "g"'),
        ("ns::f", "", "must be a class or namespace name"),
    ],
)
def test_a_wrong_name_does_not_build(compiler, tmp_path, name, options, words):
    script = write(tmp_path, options, "__global__ void f() {} template <int> __global__ void g() {}", name)
    assert re.search(rf"one\.lua[:(]5\b.*{re.escape(words)}", refusal(compiler, "build", script, "--arch", "sm_90a"))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("__global__ void f() {", r'expected a "}"'),
        ("namespace open { __global__ void f() {}", r'expected a "}"'),
        ("__device__ void f() {}", r"one\.lua:5: the template has no"),
    ],
)
def test_a_templates_mistake_is_not_hidden_by_the_questions_after_it(compiler, tmp_path, code, words):
    message = refusal(compiler, "build", write(tmp_path, "", code), "--arch", "sm_90a")
    assert re.search(words, message) and "kw_" not in message and "linkage" not in message


def test_a_pointer_to_another_type_gets_a_warning(compiler, tmp_path):
    code = """#include <cuda_bf16.h>
    struct Q { const long long* __restrict__ at; };
    __global__ void f(const __nv_bfloat16*, const __half*, Q, float* __restrict__, unsigned*, void*) {}"""
    script = write(tmp_path, 'args = { "h", "h", { at = "w" }, "y", "h", "y" }', code)
    (launch,) = compiler.json("build", script, "--shape", "8", "--arch", "sm_90a")[0]["launches"]
    assert [warning.split(";")[0] for warning in launch["warnings"]] == [
        'one.lua:5: warning: f reads the tensor "h" as bf16, but it is f16',
        'one.lua:5: warning: f reads the tensor "w" as i64, but it is f32',
    ]


def test_a_winner_is_not_lent_to_a_bucket_that_it_cannot_hold(stand_in, tmp_path):
    script = write(tmp_path, "smem_bytes = 20000 * s.n")
    script.write_text(script.read_text().replace("{ n, cols })", "{ 0 * n })", 1))
    stand_in.autotune(script, "--shape", "8")
    resolve = (sys.executable, ROOT / "tests/resolver.py", BUILD / "lib/libkernwright_rt.so", "one")
    small, large = json.loads(replace(stand_in, build=BUILD).execute(*resolve, "n=4", "n=16").stdout)
    assert small == NEIGHBOUR and "needs more shared memory than there is" in large


def test_a_literal_takes_its_parameters_type(no_gpu, tmp_path):
    code = "static __global__ void f(float, double, int, bool, Mode, unsigned, float, void*, unsigned long) {}"
    code += "\n#define bool int\n#define float double\n#define __restrict__\n#define T 1"
    script = write(tmp_path, 'args = { -math.huge, 0.1, 6 / 2, true, 0, "k", 0, wide(0), "y" }', code)
    assert no_gpu.json("build", script, "--shape", "8", "--arch", "sm_90a")[0]["launches"][0]["registers"] > 0
    ((plan,),) = no_gpu.sql("SELECT plan FROM cubin WHERE plan LIKE '%-inf%'")
    assert re.findall(r'"(\d)":{"offset":0,"type":"(\w+)"}', plan) == list(
        zip("01234", ["f32", "f64", "i32", "bool", "i16"])
    )


@pytest.mark.parametrize(
    "code",
    [
        'namespace f { extern "C" __global__ void f(float*, float) {} }',
        '__device__ void f(int) {} extern "C" __global__ void f(float*, float) {}',
    ],
)
def test_a_c_function_that_cpp_cannot_name_is_still_checked(no_gpu, tmp_path, code):
    no_gpu.autotune("build", write(tmp_path, 'args = { "y", 0.5 }', code), "--shape", "8", "--arch", "sm_90a")
    for args, words in [('"y"', "f takes 2 parameters"), ('"y", "k"', "parameter 2 of f is a float")]:
        assert f"one.lua:5: {words}" in refusal(no_gpu, "build", write(tmp_path, f"args = {{ {args} }}", code))


def test_a_generators_types_are_checked_too(stand_in, tmp_path):
    last = (
        'spec.hostile = { { "h", function(s) return { launch("g<1>", { grid = 1, block = 1, args = { s.n } }) } end } }'
    )
    script = write(tmp_path, "", "__global__ void f() {} template <int> __global__ void g(float) {}", last=last)
    assert "one.lua:7: parameter 1 of g<1> is a float" in refusal(stand_in, "", script)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ('args = { tensor_map("y", { box = { 8, 3 } }) }', "must be a multiple of 16 bytes, and this has 12"),
        ('args = { tensor_map("y", { box = { 257, 4 } }) }', "is from 1 to 256, not 257"),
        ('args = { tensor_map("y", { box = { 256, 256 } }) }', "does not fit in the shared memory"),
        ('args = { tensor_map("y", { box = { 8, 64 }, swizzle = 128 }) }', "swizzle of 128 bytes, and this has 256"),
        ('args = { tensor_map("y", { box = { 8, 4 }, swizzle = 16 }) }', "swizzle must be 0, 32, 64 or 128"),
        ('args = { tensor_map("y", { box = { 4 } }) }', "the box has 1 extents, and the tensor has 2 axes"),
        ('args = { tensor_map("y", { box = { s.n, 4 } }) }', "cannot depend on a run-time dimension"),
        ('args = { tensor_map("h", { box = { 1, 8 } }) }', "give the dimension inside it multiple_of = 8"),
        ('args = { tensor_map("w", { box = { 4 } }) }', 'needs "w" aligned to 16 bytes'),
        ('args = { tensor_map("eps", { box = { 4 } }) }', "is a scalar"),
        ('args = { tensor_map("y", { box = { 1, 4 }, extents = { s.n, 6 } }) }', "that of axis 0 is 24"),
        ('args = { tensor_map("y", { box = { 4 }, extents = { 2 * s.n * s.cols } }) }', "reaches over 256 bytes"),
        ('args = { tensor_map("y", { box = { 4 }, extents = { 4 }, strides = { 2 } }) }', "must be contiguous"),
        ('args = { tensor_map("y", { box = { 4 }, extents = { -4 } }) }', "that of axis 0 is -4"),
        ('args = { tensor_map("y", { box = { 1, 4 }, extents = { 2, 4 }, strides = { -4, 1 } }) }', "is negative"),
        ("args = { tensor_map(workspace(64), { box = { 4 } }) }", "needs extents and a type"),
        ("args = { { 1, 2 } }", "members need their names"),
        ("args = { (function(t) t.t = t return t end)({}) }", "nested deeper than the limit of 8"),
        ("constant = { table = workspace(4) }", "but not to a workspace"),
        ('constant = { ["a;b"] = "w" }', "needs a name"),
        ("smem_bytes = s.n * 40000", "it needs 320000 bytes of shared memory"),
        ("grid = s.n * 1000, cooperative = true", "of its 8000 blocks"),
    ],
)
def test_an_impossible_launch_names_its_line(no_gpu, tmp_path, options, words):
    message = refusal(no_gpu, "emit", write(tmp_path, options), "--arch", "sm_90a")
    assert re.search(rf"one\.lua:5: .*{re.escape(words)}", message)


def test_a_view_of_a_workspace_is_encoded_within_it(either, tmp_path):
    view = "{ type = f16, extents = { s.n, 2, 8 }, box = { 1, 1, 8 } }"
    options = f"args = {{ tensor_map(workspace(min(32 * s.n, 256)), {view}) }}"
    script = write(tmp_path, options, "__global__ void f(const __grid_constant__ Map) {}")
    script.write_text(script.read_text().replace("{ n, cols })", "{ 0 * n })", 1))
    either.autotune(script, "--shape", "8")
    assert "reaches over 512 bytes, and its tensor has 256" in either.autotune(script, "--shape", "9", code=2).stderr


def test_tensor_maps_need_hopper(no_gpu):
    assert (
        "sm_89 has no tensor maps"
        in no_gpu.autotune("emit", FILTER, "--shape", "8x8", "--arch", "sm_89", code=2).stderr
    )


def test_a_grid_that_its_registers_keep_from_cooperating_names_its_line(stand_in, tmp_path):
    script = write(tmp_path, "grid = 2 * target.sm_count, cooperative = true")
    assert re.search(
        r"one\.lua:5: f does not fit.*room for 4 of its 8 blocks", refusal(stand_in, "", script, STAND_IN_BLOCKS=1)
    )


def test_every_kind_of_argument_is_tuned_and_explained(either):
    tuned = either.autotune(FILTER, "--shape", "5x40")
    assert "2 ok" in tuned.stdout
    explained = either.json("explain", FILTER, "--shape", "5x40")
    first, second = explained["launches"]
    assert "regex:^(filter|count_tickets)$" in str(explained)
    assert first["function"].startswith("demo::filter<") and first["registers"] > 0 and first["smem_bytes"] >= 256
    assert second["function"] == "count_tickets"


def test_the_product_builds_without_spills(compiler):
    (built,) = compiler.json("build", PRODUCT, "--shape", "4096x4096x4096", "--arch", "sm_90a")
    assert built["launches"][0]["spill_bytes"] == 0


@pytest.mark.parametrize(("script", "shape"), [(PRODUCT, "300x520x200"), (FILTER.with_name("centre.lua"), "40x96")])
def test_the_examples_pass_the_tuners_checks(gpu, script, shape):
    if gpu_capability() != 90:
        pytest.skip("needs Hopper")
    gpu.autotune(script, "--shape", shape, "--trials", 12)
    assert gpu.sql("SELECT DISTINCT outcome FROM trial") == [("ok",)]
