"""Commands that rebuild the bundled weights."""
