"""Differentiable functions of pairs for users' own code, and the checker for their adjoints."""
