"""Differentiable functions of pairs for users' own code, and the checker for their adjoints."""

SECOND_DERIVATIVE = (
    "mdopt's pair functions have a first derivative only, and a second derivative was asked for. "
    "For products with the Hessian, take finite differences of the gradient."
)
ONLY_POSITIONS = (
    "a gradient was asked for with respect to `{name}`, but mdopt differentiates with respect to the "
    "positions only. Pass {remedy}."
)
