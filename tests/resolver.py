"""Resolves shapes through one of the libraries.

As a program: resolver.py LIBRARY KERNEL SHAPE..., or with LIBRARY alone, one call of Runtime for each line of JSON.
"""

import ctypes as c
import json
import sys
import threading


class Error(c.Structure):
    _fields_ = (("status", c.c_int), ("message", c.c_char * 2044))


class Options(c.Structure):
    _fields_ = (("size", c.c_size_t), ("database", c.c_char_p))


class ResolveOptions(c.Structure):
    _fields_ = (("size", c.c_size_t), ("profile", c.c_char_p), ("forbid", c.c_uint), ("has_device", c.c_int))
    _fields_ += (("device", c.c_int), ("workspace", c.c_uint64))


class Info(c.Structure):
    _fields_ = (("name", c.c_char_p), ("revision", c.c_char_p), ("key", c.c_char_p), ("origin", c.c_int))
    _fields_ += (("profile", c.c_char_p), ("variant", c.c_char_p), ("passed_over", c.c_char_p))


class Runtime:
    def __init__(self, library, database=None):
        self.library, self.handle, self.error = c.CDLL(str(library)), c.c_void_p(), Error()
        self.library.kw_kernel_describe.restype = c.POINTER(Info)
        options = Options(c.sizeof(Options), database and bytes(database))
        if self.library.kw_runtime_open(c.byref(options), c.byref(self.handle), c.byref(self.error)):
            raise OSError(self.error.message.decode())

    def resolve(self, kernel, shape):
        """The origin, or the error's message."""
        found = c.c_void_p()
        words = (kernel.encode(), shape.encode())
        if self.library.kw_kernel_resolve(self.handle, *words, None, c.byref(found), c.byref(self.error)):
            return self.error.message.decode()
        return self.library.kw_kernel_describe(found).contents.origin

    def describe(self, kernel, shape, profile="default", forbid=0, device=0):
        found, error = c.c_void_p(), Error()
        options = ResolveOptions(c.sizeof(ResolveOptions), profile.encode(), forbid, 1, device)
        words = (kernel.encode(), shape.encode(), c.byref(options))
        if self.library.kw_kernel_resolve(self.handle, *words, c.byref(found), c.byref(error)):
            return {"error": error.message.decode()}
        info = self.library.kw_kernel_describe(found).contents
        pairs = (pair.split("=") for pair in info.variant.decode().split(",") if pair)
        variant = {name: int(value) if value.isdigit() else value for name, value in pairs}
        texts = {"profile": info.profile.decode(), "note": info.passed_over.decode()}
        return {"handle": found.value, "origin": info.origin, "variant": variant, **texts}

    def describe_in_background(self, kernel, shape):
        threading.Thread(target=self.describe, args=(kernel, shape)).start()

    def prepare(self, kernel, shapes):
        """None, or the error's message."""
        if self.library.kw_runtime_prepare(self.handle, kernel.encode(), shapes.encode(), None, c.byref(self.error)):
            return self.error.message.decode()

    def refresh(self):
        self.library.kw_runtime_refresh(self.handle)

    def close(self):
        self.library.kw_runtime_close(self.handle)


if __name__ == "__main__":
    try:
        runtime = Runtime(sys.argv[1])
        print(json.dumps([runtime.resolve(sys.argv[2], shape) for shape in sys.argv[3:]]), flush=True)
        for name, words, options in map(json.loads, sys.stdin if len(sys.argv) == 2 else []):
            print(json.dumps(getattr(runtime, name)(*words, **options)), flush=True)
    except OSError as error:
        print(json.dumps(str(error)))
