"""Working through a large picture a few rows at a time, so that temporary copies stay small."""

STRIP_PIXELS = 2**16  # a strip and its copies fit a processor's second cache


def strips(height: int, width: int) -> list[slice]:
    """Runs of rows that cover a picture, from the top. None is longer than the first."""
    rows = max(STRIP_PIXELS // width, 1)
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]
