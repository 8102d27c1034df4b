"""Finding boxes: a small convolutional network over an octave pyramid of orientation cells."""
