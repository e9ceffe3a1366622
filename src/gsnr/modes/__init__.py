"""Null modes: the eigenvectors of T = Pn L Pn inside the null space, smoothest first."""
