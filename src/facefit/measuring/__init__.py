"""From tracked points to answers: blinks and other events, and a summary of each person."""
