"""Live sources: their clocks, their ends and breaks, and their certificates."""
