"""Training a detector, and calibrating what `detect` reports."""
