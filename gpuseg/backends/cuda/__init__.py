"""The `cuda` backend: the kernels as CuPy RawKernels."""
