"""Training the face detector's second network, on what its scan proposes."""
