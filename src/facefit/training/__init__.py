"""Making models from labelled pictures."""
