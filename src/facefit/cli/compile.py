from facefit._util.progress import say
from facefit.errors import require


def compile() -> None:
    """Compile the kernels for this processor now, so that no later run pauses to; for a Docker build, say."""
    from facefit._native.jit import compile_kernels

    paths = [kernel.cache.path for kernel in compile_kernels()]
    are_kept = None not in paths
    require(are_kept, "the kernels could not be kept: point NUMBA_CACHE_DIR at a folder that can be written")
    say(f"{len(paths)} kernels are ready for this processor.")
