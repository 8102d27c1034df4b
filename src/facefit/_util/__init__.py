"""Plumbing that knows nothing of landmarks."""
