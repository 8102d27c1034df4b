"""Following faces through video: decoding, tracking, smoothing, and the live page."""
