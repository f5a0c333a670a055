"""The stand-in's array. It allows nothing that CuPy refuses, and refuses what CuPy gets silently wrong:
indices out of range, and different values assigned to one element. To allow more, extend the lists.
"""

import weakref
from types import SimpleNamespace

import numpy as np

from emulation.machine import Device, machine

UFUNCS = """
    absolute add arccos arcsin arctan2 bitwise_and bitwise_or bitwise_xor ceil cos divide equal exp expm1
    floor floor_divide greater greater_equal hypot invert isfinite isnan less less_equal log log1p log2
    logical_and logical_not logical_or maximum minimum multiply negative not_equal power remainder rint sign
    sin sqrt square subtract tanh
"""
METHODS = "all any argmax argmin astype clip conj copy max mean min ravel reshape sum transpose view"
ATTRIBUTES = "dtype flags itemsize nbytes ndim shape size"
KEYWORDS = "axis copy dtype keepdims side"
UFUNCS, METHODS, ATTRIBUTES, KEYWORDS = (text.split() for text in (UFUNCS, METHODS, ATTRIBUTES, KEYWORDS))
MAY_BE_VIEWS = "ascontiguousarray", "astype", "broadcast_to", "ravel", "reshape", "transpose", "view"
OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"},
    **{"floordiv": "floor_divide", "mod": "remainder"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
}
COMPARISONS = {
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
    **{"eq": "equal", "ne": "not_equal"},
}
SCALARS = bool, int, float, complex, np.bool_, np.number


def contents(value):
    """What NumPy is given in place of an argument."""
    if isinstance(value, ndarray):
        if value.device.id != machine.current.card:
            raise ValueError(f"the array is on card {value.device.id}, which is not the current one")
        return value._data
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>: move it to the device first")
    return value


def apply(function, *arguments, **keywords):
    """Call a NumPy function as CuPy would: on device arrays, for a device array, and with no warnings."""
    if unknown := set(keywords) - set(KEYWORDS):
        raise TypeError(f"CuPy may not take {unknown}; check, and add it to KEYWORDS in {__file__}")
    with np.errstate(all="ignore"):
        result = function(*(inputs := [*map(contents, arguments)]), **keywords)
    if function.__name__ not in MAY_BE_VIEWS or not np.may_share_memory(result, inputs[0]):
        machine.launch(function.__name__)
    return ndarray(result)


def ufunc(name):
    def call(*operands, out=None, **keywords):
        for operand in operands:
            if not isinstance(operand, (ndarray, *SCALARS)):
                raise TypeError(f"Unsupported type {type(operand)}")
        if out is None:
            return apply(getattr(np, name), *operands, **keywords)
        apply(getattr(np, name), *operands, out, **keywords)
        return out

    return call


def _index(key):
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | np.ndarray):  # CuPy copies these to the device
            machine.upload(np.asarray(part).nbytes)
            parts.append(np.asarray(part))
        else:
            parts.append(contents(part))
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if any(array.dtype == bool for array in arrays):
        if len(arrays) > 1:
            raise IndexError("a boolean index may not be combined with another array")
        machine.download(8)  # the host must learn the result's size
    if arrays:
        machine.launch("index")
    return tuple(parts)


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, data):
        self._data, self.device = np.asarray(data), Device()
        if self._data.dtype.kind not in "biufc":
            raise TypeError(f"Unsupported dtype {self._data.dtype}")
        owner = self._data if self._data.base is None else self._data.base
        if not weakref.getweakrefcount(owner):
            machine.allocate(owner.nbytes)
            weakref.finalize(owner, machine.free, owner.nbytes).atexit = False

    def get(self):
        if not self._data.flags.c_contiguous:
            machine.launch("copy")
        machine.download(self._data.nbytes)
        return self._data.copy()

    def __getitem__(self, key):
        return ndarray(contents(self)[_index(key)])

    def __setitem__(self, key, value):
        if not isinstance(value, (ndarray, *SCALARS)):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        data, index, value = contents(self), _index(key), contents(value)
        if not any(isinstance(part, np.ndarray) for part in index):
            machine.launch("assign")
        if not any(isinstance(part, np.ndarray) and part.dtype != bool for part in index):
            data[index] = value
            return
        data[index] = value = np.array(value).astype(data.dtype)
        if not np.array_equal(*np.broadcast_arrays(data[index], value), equal_nan=True):
            raise IndexError("an index repeats with different values; on a card, any of them could win")

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, function, method, *operands, out=(None,), **keywords):
        if method != "__call__" or function.__name__ not in UFUNCS:
            return NotImplemented
        return ufunc(function.__name__)(*operands, out=out[0], **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        from emulation import cupy

        if function.__name__ not in cupy.FUNCTIONS:
            return NotImplemented
        return getattr(cupy, function.__name__)(*arguments, **keywords)

    def __dlpack__(self, **keywords):
        """The other library sees host memory. The card must be the current one, whose stream is ordered."""
        machine.exchanged.append(("out", self.device.id))
        return contents(self).__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self._data.__dlpack_device__()

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return (self[n] for n in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __repr__(self):
        return f"device {self._data!r}"

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def fill(self, value):
        self[...] = value

    data = property(lambda self: SimpleNamespace(ptr=contents(self).ctypes.data))
    T = property(lambda self: self.transpose())
    real = property(lambda self: ndarray(contents(self).real))
    imag = property(lambda self: ndarray(contents(self).imag))


def _method(name):
    return lambda self, *arguments, **keywords: apply(getattr(np.ndarray, name), self, *arguments, **keywords)


for _name in METHODS:
    setattr(ndarray, _name, _method(_name))
for _name in ATTRIBUTES:
    setattr(ndarray, _name, property(lambda self, name=_name: getattr(self._data, name)))
for _name, _ufunc in {
    **OPERATORS,
    **COMPARISONS,
    "neg": "negative",
    "abs": "absolute",
    "invert": "invert",
}.items():
    setattr(ndarray, f"__{_name}__", ufunc(_ufunc))
for _name, _ufunc in OPERATORS.items():
    setattr(ndarray, f"__r{_name}__", lambda self, other, call=ufunc(_ufunc): call(other, self))  # noqa: B008
    setattr(ndarray, f"__i{_name}__", lambda self, other, call=ufunc(_ufunc): call(self, other, out=self))  # noqa: B008
