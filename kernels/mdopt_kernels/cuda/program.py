"""The compiled kernels, and the one way to launch them.

CuPy checks neither the number nor the types of a kernel's arguments. So the declarations are read from
the source, and each argument is checked against its parameter, or converted to it.
"""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Mapping
from importlib import resources
from typing import Any

import numpy as np

from mdopt_kernels.cuda.card import Card
from mdopt_kernels.interface import Array, Precision

FILES = (
    "common.cu",
    "sums.cu",
    "cells.cu",
    "walk.cu",
    "passes.cu",
    "sighted.cu",
    "vectors.cu",
    "waves.cu",
    "shells.cu",
    "motion.cu",
    "bonded.cu",
)
THREADS = 128
PREFIX_BYTES = 8 * THREADS // 32
"""The shared memory that `block_prefix` needs."""
SUMMING_THREADS = 256
"""Of kernels that leave one sum a block for the host to add up."""
HISTOGRAM_THREADS: dict[Precision, int] = {"mixed": 1024, "double": 512}
"""One block has a multiprocessor's shared memory to itself, and as many threads as its registers allow."""


def read_source() -> str:
    folder = resources.files("mdopt_kernels.cuda")
    return "".join(f'#line 1 "{name}"\n{(folder / name).read_text("utf-8")}' for name in FILES)


def compiler_options(precision: Precision) -> tuple[str, ...]:
    return (
        "--std=c++17",
        "--prec-div=false",  # these two cost float32 an ulp or two, and leave float64 exact
        "--prec-sqrt=false",
        f"-DDOUBLE={int(precision == 'double')}",
        f"-DHISTOGRAM_THREADS={HISTOGRAM_THREADS[precision]}",
        f"-DSUMMING_THREADS={SUMMING_THREADS}",
    )


def declared_types(source: str, precision: Precision) -> dict[str, np.dtype]:
    """The NumPy type of each C++ type that the host passes."""
    real, coordinate = ("f8", "f8") if precision == "double" else ("f4", "u4")
    codes = {"int": "i4", "i64": "i8", "u64": "u8", "float": "f4", "double": "f8"}
    codes |= {"real": real, "coordinate": coordinate}
    types = {name: np.dtype(code) for name, code in codes.items()}
    for name in (
        "Brick",
        "Mesh",
        "Share",
        "Window",
        "Radial",
        "View",
        "Spreading",
        "Tether",
        "Bath",
        "Operands",
        "Factors",
    ):
        (body,) = re.findall(rf"^struct {name} {{(.*?)^}};", source, re.MULTILINE | re.DOTALL)
        fields = re.findall(r"^ +(\w+) (\w+)(?:\[(\d+)\])?;", body, re.MULTILINE)
        layout = [(field, types[kind], (int(length),) if length else ()) for kind, field, length in fields]
        types[name] = np.dtype(layout, align=True)
    # These are arrays with four columns.
    return types | {"Point": types["coordinate"], "Slope": types["real"], "Cubic": types["real"]}


def declared_kernels(source: str) -> dict[str, list[tuple[str, bool, str]]]:
    """For each kernel, its parameters: the C++ type, whether it is a pointer to that, and the name."""
    kernels = {}
    for name, text in re.findall(
        r"^KERNEL (?:__launch_bounds__\(.*\)\s)?(\w+)\(([^)]*)\)", source, re.MULTILINE
    ):
        words = [part.replace("const ", "").split() for part in text.split(",")]
        kernels[name] = [(kind.rstrip("*"), kind.endswith("*"), parameter) for kind, *_, parameter in words]
    return kernels


def blocks_for(threads: int) -> int:
    return -(-threads // THREADS)


def scan_shape(count: int) -> tuple[int, int]:
    """The blocks that scan so many values, and the chunk that each owns."""
    blocks = max(1, min(1024, blocks_for(count) // 4))
    return blocks, THREADS * -(-blocks_for(count) // blocks)


class Program:
    """The kernels of one precision on one card. Use it inside `card.active()`."""

    def __init__(self, card: Card, precision: Precision) -> None:
        source = read_source()
        self.card, self.types = card, declared_types(source, precision)
        self._parameters = declared_kernels(source)
        self._module = card.cupy.RawModule(code=source, options=compiler_options(precision))
        self._kernel: Callable[[str], Any] = functools.cache(self._load)

    def _load(self, name: str) -> Any:
        kernel = self._module.get_function(name)
        # Anything above 48 KB must be asked for. Asking once, for all of it, is safe between threads.
        if any(kind == "Window" for kind, _, _ in self._parameters[name]):
            kernel.max_dynamic_shared_size_bytes = self.card.shared_bytes
        return kernel

    def _argument(self, dtype: np.dtype, is_pointer: bool, value: Any) -> Any:
        if is_pointer:
            if value is None:  # a null pointer
                return None
            if not isinstance(value, self.card.cupy.ndarray) or value.device.id != self.card.number:
                raise TypeError(f"must be an array on GPU {self.card.number}")
            if value.dtype != dtype or not value.flags.c_contiguous:
                raise TypeError(f"must be a contiguous array of {dtype}")
            return value
        if dtype.names:  # CuPy passes a NumPy array of size one by value
            if not isinstance(value, Mapping) or set(value) != set(dtype.names):
                raise TypeError(f"must have the fields {dtype.names}")
            return np.array([tuple(value[field] for field in dtype.names)], dtype)
        return dtype.type(float(value) if dtype.kind == "f" else operator.index(value))

    def address(self, array: Array, dtype: Any) -> int:
        """For a field of a struct, with the checks of a pointer."""
        return self._argument(np.dtype(dtype), True, array).data.ptr

    def launch(
        self, name: str, blocks: int, *values: Any, threads: int = THREADS, shared_bytes: int = 0
    ) -> None:
        parameters, arguments = self._parameters[name], []
        if len(values) != len(parameters):
            raise TypeError(f"{name} takes {len(parameters)} arguments, not {len(values)}")
        for (kind, is_pointer, parameter), value in zip(parameters, values, strict=True):
            try:
                arguments.append(self._argument(self.types[kind], is_pointer, value))
            except TypeError as error:
                raise TypeError(f"argument `{parameter}` of {name}: {error}") from None
        if blocks:
            self._kernel(name)((blocks,), (threads,), tuple(arguments), shared_mem=shared_bytes)

    def scan(self, values: Array) -> int:
        """Replace each of the int32 `values` by the sum of those before it; give the total."""
        blocks, chunk = scan_shape(len(values))
        chunk_totals, (total, fetch) = self.card.cupy.empty(blocks, np.int64), self.card.outbox.reserve(1)
        common = blocks, values, len(values), chunk
        self.launch("sum_chunks", *common, chunk_totals, shared_bytes=PREFIX_BYTES)
        self.launch("scan_chunks", *common, chunk_totals, None, values, total, shared_bytes=PREFIX_BYTES)
        return int(fetch()[0])

    def launch_summing(self, name: str, blocks: int, *values: Any) -> None:
        self.launch(name, blocks, *values, threads=SUMMING_THREADS, shared_bytes=8 * SUMMING_THREADS // 32)
