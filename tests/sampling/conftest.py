from runs.conftest import here  # noqa: F401
