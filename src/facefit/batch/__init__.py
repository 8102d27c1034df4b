"""Many picture files over an executor."""
