"""The cascade: stages that move a shape, then heads that estimate the rest. It knows nothing of files.

Each module holds one piece three times over: as a checked value, as packed for the kernels, and as compiled code.
"""
