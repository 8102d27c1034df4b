"""Videos as a job's items: files, folders and globs, or one camera or stream."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from facefit._util import signals
from facefit._util.files import exists
from facefit.batch.inputs import Item, Media, list_items
from facefit.errors import require
from facefit.video.sources import VIDEO_SUFFIXES, frames_in, locate

if TYPE_CHECKING:
    from facefit.video.frame import Frame
    from facefit.video.frame_folder import FrameFolder
    from facefit.video.read import Video

VIDEOS = Media("video", VIDEO_SUFFIXES)


@dataclass(frozen=True)
class Videos:
    """What a command line names.

    Attributes:
        is_many: whether it could name several, so that outputs must tell them apart. That does not depend on
            how many a folder or a glob holds today.
        is_repeatable: False for a camera, a stream or a pipe.
        address: of a camera or a stream. It may hold a password, so its item has only the name that is shown.
        fps: of a folder of frames.
    """

    items: Iterable[Item]
    is_many: bool
    is_repeatable: bool
    address: str | None = None
    fps: float | None = None

    def open(self, item: Item, *, keep_sound: bool = False) -> "Video | FrameFolder":
        """Open an item. A stop signal need not wait for a source that is slow to answer."""
        from facefit.video.read import open_video

        with signals.allowed():
            return open_video(self.address or item.path, keep_sound=keep_sound, fps=self.fps)


def list_videos(sources: Sequence[str], skip: Sequence[Path | None] = (), fps: float | None = None) -> Videos:
    """The videos that the sources name, outside the sub-folders `skip`.

    Raises:
        FacefitError: there are none, or a camera or a stream is not the only source.
    """
    for source in sources:
        if (located := locate(source)).path is None:
            require(len(sources) == 1, f"{located.name}: a camera or a stream must be the only source")
            name = Path(located.name)
            return Videos([Item(name, name)], is_many=False, is_repeatable=False, address=source)
    paths = [Path(source) for source in sources]
    if len(paths) == 1 and paths[0].is_dir() and frames_in(paths[0]):
        return Videos(
            [Item(paths[0], Path(paths[0].resolve().name))], is_many=False, is_repeatable=True, fps=fps
        )
    require(fps is None, "--fps is for a folder of frames")
    items = list_items(paths, VIDEOS, skip)
    is_many = len(paths) > 1 or not exists(paths[0]) or paths[0].is_dir()
    has_pipe = any(exists(path) and not (path.is_file() or path.is_dir()) for path in paths)
    return Videos(items, is_many, is_repeatable=not has_pipe)


def stoppable_frames(video: Iterable["Frame"]) -> Iterator["Frame"]:
    """The frames, with a stop signal let through while the next is awaited."""
    frames = iter(video)
    while True:
        with signals.allowed():
            frame = next(frames, None)
        if frame is None:
            return
        yield frame
