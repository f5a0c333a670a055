"""Runs the shipped CUDA source on the CPU, behind a strict stand-in for CuPy. Test code only.

`cupy` is the stand-in's namespace, `arrays` its array, `machine` its cards, and `kernels` its RawModule,
which compiles the source between `device.h` and `runtime.cpp`.
"""
