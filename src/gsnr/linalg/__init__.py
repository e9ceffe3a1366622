"""Numerical building blocks. They know tensors and callables, and nothing of operators or graphs."""
