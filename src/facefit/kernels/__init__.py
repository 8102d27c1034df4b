"""Compiled code. Kernels allocate nothing and trust their arguments: callers validate at the boundary."""
