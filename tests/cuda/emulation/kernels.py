"""The stand-in's RawModule: compiles CUDA source with g++ and launches it on the CPU.

Arguments are packed as CuPy packs them, and then, unlike there, held against the compiler's own types.
"""

import ctypes
import functools
import hashlib
import platform
import re
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

from emulation.arrays import contents, ndarray
from emulation.machine import machine

FOLDER = Path(__file__).parent
CACHE = FOLDER / "__pycache__"
COMMON = [
    "-std=c++17",
    "-fPIC",
    "-fno-strict-aliasing",
    "-fno-semantic-interposition",
    "-fcf-protection=none",
]
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow"
CHECKS = {
    "plain": ["-O2", "-march=native"],  # which fuses multiplies and adds, as a card does
    "sanitize": ["-O1", "-g1", SANITIZERS, "-fno-sanitize-recover=all"],
    "race": ["-O1", "-fsanitize=thread"],
}
_BUILDING = threading.Lock()


class CompileException(Exception):
    pass


class KernelFault(Exception):
    """The emulator caught a kernel or its launch doing wrong."""


def _compile(arguments, source=""):
    """The output of g++, kept for as long as nothing that goes into it changes."""
    support = [(FOLDER / name).read_text() for name in ("device.h", "runtime.h", "runtime.cpp")]
    key = hashlib.sha256(repr([platform.node(), arguments, source, support]).encode()).hexdigest()
    output = CACHE / f"{key[:24]}.bin"
    if not output.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            command = ["g++", *COMMON, *arguments, "-o", f"{scratch}/output"]
            run = subprocess.run(command, input=source, capture_output=True, text=True)
            if run.returncode:
                raise CompileException(run.stderr)
            Path(scratch, "output").replace(output)
    return str(output)


@functools.cache
def _library(code, defines, check):
    names = re.findall(r"^KERNEL (?:__launch_bounds__.*\n)?(\w+)", code, re.MULTILINE)
    source = f'#include "device.h"\n{code}\n' + "".join(f"EXPORT({name})\n" for name in names)
    kernels = _compile([*CHECKS[check], *defines, f"-I{FOLDER}", "-c", "-x", "c++", "-"], source)
    runtime = _compile(["-O2", "-c", str(FOLDER / "runtime.cpp")])
    linked = _compile(["-shared", "-Wl,-Bsymbolic", kernels, runtime, *[SANITIZERS] * (check == "sanitize")])
    library = ctypes.PyDLL(linked)  # holds the GIL, so launches from several threads take turns
    library.launch.restype = ctypes.c_char_p
    return library


def _pack(argument, is_pointer, kind, size):
    """The bytes that CuPy would pass, as an array, if they are what the kernel expects."""
    if is_pointer:
        if argument is None:
            return np.zeros(1, np.uintp)
        if not isinstance(argument, ndarray):
            raise KernelFault(f"a {type(argument)} is passed for a pointer")
        data = contents(argument)
        if kind == "V":  # an array of structs has a row for each
            right = data.shape[-1] * data.itemsize == size and data.ctypes.data % 16 == 0
        else:
            right = (data.dtype.kind, data.itemsize) == (kind, size)
        if not (right and data.flags.c_contiguous):
            raise KernelFault(f"an array of {data.dtype} is passed for contiguous elements of {kind}{size}")
        return np.array([data.ctypes.data if data.size else 0], np.uintp)
    packed = (
        np.array([0], np.uintp) if argument is None or isinstance(argument, ndarray) else np.array(argument)
    )
    if (packed.size, packed.dtype.kind, packed.itemsize) != (1, kind, size):
        raise KernelFault(f"{packed.dtype} is passed for {kind}{size}")
    return packed


class RawKernel:
    def __init__(self, module, name):
        self._module, self._name = module, name
        self.max_dynamic_shared_size_bytes = min(49_152, machine.shared_bytes)
        getattr(module._load(), f"call_{name}")

    def __call__(self, grid, block, args, *, shared_mem=0):
        (blocks,), (threads,) = grid, block
        if not (type(blocks) is type(threads) is type(shared_mem) is int):
            raise KernelFault("a launch's sizes must be Python integers")
        if not (0 < blocks < 2**31 and 0 < threads <= 1024 and threads % 32 == 0):
            raise KernelFault(f"{self._name} is launched with {blocks} blocks of {threads} threads")
        if not shared_mem <= self.max_dynamic_shared_size_bytes <= machine.shared_bytes:
            raise KernelFault(f"{self._name} is not allowed {shared_mem} bytes of shared memory")
        library, types = self._module._load(), (ctypes.c_int * 192)()
        if getattr(library, f"types_{self._name}")(types) != len(args):
            raise KernelFault(f"{self._name} is given the wrong number of arguments")
        packed = [
            _pack(argument, types[3 * n], chr(types[3 * n + 1]), types[3 * n + 2])
            for n, argument in enumerate(args)
        ]
        addresses = (ctypes.c_void_p * len(args))(*(array.ctypes.data for array in packed))
        machine.launched.add((self._name, self._module.options))
        machine.launch(self._name)
        call = getattr(library, f"call_{self._name}")
        if failure := library.launch(call, addresses, blocks, threads, shared_mem, machine.backwards):
            raise KernelFault(f"{self._name}: {failure.decode()}")


class RawModule:
    def __init__(self, code=None, *, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code, self.options = code, options

    def _load(self):
        with _BUILDING:
            return _library(self.code, tuple(x for x in self.options if x.startswith("-D")), machine.check)

    def get_function(self, name):
        return RawKernel(self, name)
