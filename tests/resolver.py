"""Resolves shapes through one of the libraries. As a program: resolver.py LIBRARY KERNEL SHAPE..."""

import ctypes as c
import json
import sys


class Error(c.Structure):
    _fields_ = (("status", c.c_int), ("message", c.c_char * 2044))


class Options(c.Structure):
    _fields_ = (("size", c.c_size_t), ("database", c.c_char_p))


class Info(c.Structure):
    _fields_ = (("name", c.c_char_p), ("revision", c.c_char_p), ("key", c.c_char_p), ("origin", c.c_int))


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

    def close(self):
        self.library.kw_runtime_close(self.handle)


if __name__ == "__main__":
    try:
        runtime = Runtime(sys.argv[1])
        print(json.dumps([runtime.resolve(sys.argv[2], shape) for shape in sys.argv[3:]]))
    except OSError as error:
        print(json.dumps(str(error)))
