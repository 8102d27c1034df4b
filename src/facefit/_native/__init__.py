"""General compiled primitives. Each states what it requires of its arguments: callers validate at the boundary."""
