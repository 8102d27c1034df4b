"""A module for each format, with `read(source)` and, if it can be written, `write(dataset, path)`."""
