"""The errors that reach users as one message, without a traceback."""


class InputError(ValueError):
    """Bad input (exit status 2). The message names the file, key, line or particle, and the remedy."""


class RunError(RuntimeError):
    """A failure while running (exit status 1). The last checkpoint is intact."""


class GradientError(InputError):
    """A term breaks the contract `term(positions) -> (value, pullback)`, or its pullback is wrong."""
