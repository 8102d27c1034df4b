"""Reading and writing video. Needs the `video` extra."""
