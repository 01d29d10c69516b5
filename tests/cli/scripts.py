"""A kernel of a few lines, for tests of what the compiler is given."""

SOURCE = 'extern "C" __global__ void fill(int* y) { y[threadIdx.x] = VALUE; }\n'
SCRIPT = """local function plan() return {{ launch("fill", {{ grid = 1, block = 32, args = {{ "y" }} }}) }} end
return kernel({{
  name = "fill", template = "fill.cu", shape = {{ dim.fixed("n", {{ default = 1 }}) }},
  args = {{ output("y", i32, {{ 32 }}) }}, plan = plan, reference = plan,
  {fields}
}})
"""
FIELDS_LINE = "fill.lua:5"
SHAPE = ("--shape", "n=1")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def fill(folder, fields="", head="", files=None):
    """The script's path. `head` opens the template, whose kernel stores VALUE."""
    write(folder, {"fill.lua": SCRIPT.format(fields=fields), "fill.cu": f"{head}\n{SOURCE}"} | (files or {}))
    return folder / "fill.lua"
