"""From a source to its faces, frame by frame."""

from collections.abc import Iterator
from typing import Any

from facefit.errors import require_extra
from facefit.faces import Faces
from facefit.model import Model
from facefit.tracking.tracker import Tracker
from facefit.video.frame import Frame
from facefit.video.sources import Source


def track(source: Source, model: Model | None = None, **options: Any) -> Iterator[tuple[Frame, Faces]]:
    """Each frame of a file, camera (a number) or stream (a URL) with its faces. Options are `Tracker`'s.

    A damaged source gives every frame that can be decoded, and then raises FacefitError.
    """
    require_extra("video", "reading video")
    from facefit.video.read import Video

    tracker = Tracker(model, **options)
    with Video(source) as video:
        for frame in video:
            yield frame, track_frame(tracker, frame)


def track_frame(tracker: Tracker, frame: Frame) -> Faces:
    """The faces in a video's next frame, in the coordinates of `frame.rgb()`."""
    return tracker.update(frame.grey(), frame.time)
