"""The CUDA back end. Importing it does not import CuPy."""

from mdopt_kernels.cuda.backend import CudaBackend

__all__ = ["CudaBackend"]
