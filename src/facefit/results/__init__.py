"""Fitted faces as rows of text."""
