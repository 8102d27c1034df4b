"""The mesh, irises, gaze and expressions: their labels, from MediaPipe and from renders, and their training."""
