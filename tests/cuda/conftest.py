from backends import backend, emulated_cupy  # noqa: F401
