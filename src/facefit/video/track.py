"""From a source to its faces, frame by frame."""

from collections.abc import Iterator
from typing import Any

from facefit.errors import require_extra
from facefit.faces import Faces
from facefit.model import Model
from facefit.tracking.tracker import Tracker
from facefit.video.frame import Frame
from facefit.video.sources import Source


def track(
    source: Source, model: Model | None = None, *, fps: float | None = None, **options: Any
) -> Iterator[tuple[Frame, Faces]]:
    """Follow the faces in a video. Needs the `video` extra. The source is opened as the iteration starts.

    Args:
        source: a file, a folder of frames, a camera (a number) or a stream (a URL).
        model: by default the bundled one.
        fps: frames a second in a folder of frames; by default 25.
        options: as for `Tracker`.

    Returns:
        Each frame with its faces, which are in the coordinates of `frame.rgb()`.

    Raises:
        FacefitError: if the source cannot be opened; or after its last good frame, if it is damaged.

    Example:
        >>> [(frame.number, faces.ids.tolist()) for frame, faces in facefit.track(video)]
        [(0, [0]), (1, [0]), (2, [0])]
    """
    require_extra("video", "reading video")
    from facefit.video.read import open_video

    tracker = Tracker(model, **options)
    with open_video(source, fps=fps) as video:
        for frame in video:
            yield frame, track_frame(tracker, frame)


def track_frame(tracker: Tracker, frame: Frame) -> Faces:
    """The faces in a video's next frame, in the coordinates of `frame.rgb()`."""
    return tracker.update(frame.grey(), frame.time)
