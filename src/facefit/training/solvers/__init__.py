"""Optimisers that know nothing of landmarks."""
