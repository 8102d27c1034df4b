"""Training what a cascade estimates after its last step."""
