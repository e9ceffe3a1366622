"""Linear measurement operators, each with its adjoint, pseudo-inverse and null projector."""
