std = "lua54"
max_line_length = 120
exclude_files = { "build*" }

-- What generator/lua/ gives a kernel script.
stds.kernel = {
  read_globals = {
    "kernel", "dim", "input", "output", "inout", "scalar", "launch", "workspace", "wide", "cdiv", "min", "max",
    "expected", "faults", "target", "f64", "f32", "f16", "bf16", "e4m3", "i64", "i32", "i16", "i8", "u8",
    "e5m2", "e8m0", "u64", "u32", "u16", "bool", "tensor_map",
  },
}
files["scripts/kernels"] = { std = "+kernel" }
files["tests/kernels"] = { std = "+kernel" }
files["tests/examples"] = { std = "+kernel" }
files["scripts/sweeps"] = { read_globals = { "tuner" } }
files["tests/benchmark"] = { read_globals = { "tuner" } }
files["generator/lua"] = { read_globals = { "host" } }
