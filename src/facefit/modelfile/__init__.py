"""The model file: its container, the parts that it may name, and the migration of older versions."""
