"""The cascade: stages of gated experts. It knows nothing of faces or files."""
