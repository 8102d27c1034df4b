"""SLEAP's .slp files, through sleap-io. Frames that lie in a video are saved as pictures beside the file."""

from pathlib import Path
from typing import Any

from PIL import Image

from facefit._util.files import replacing, short_stem
from facefit.errors import FacefitError, require_extra
from facefit.formats.records import Labels, Record, Source, named_labels
from facefit.formats.text import blaming


def read(source: Source) -> Labels:
    require_extra("sleap", f"reading {source.path}")
    import sleap_io

    objects = []
    with blaming(source.path):
        project = sleap_io.load_slp(str(source.path))
        skeleton = source.choose(
            {each.name or str(n): each for n, each in enumerate(project.skeletons)}, "skeletons"
        )
        # Predictions count only where nobody has labelled anything.
        is_labelled = any(frame.user_instances for frame in project.labeled_frames)
        for frame in project.labeled_frames:
            instances = frame.user_instances if is_labelled else frame.instances
            for instance in (each for each in instances if each.skeleton is skeleton):
                number = project.videos.index(frame.video)
                where = f"{source.path}, video {number}, frame {frame.frame_idx}"
                record = Record(
                    where, _picture(source, frame, number), id=instance.track and instance.track.name
                )
                values = instance.numpy() if is_labelled else instance.numpy(scores=True)
                objects.append((record, dict(zip(skeleton.node_names, values, strict=True))))
    labels = named_labels(
        source, objects, in_order=True, bones=skeleton.edge_names, twins=skeleton.symmetry_names
    )
    return labels._replace(remarks=["frames of videos are kept beside it"] * _frames_folder(source).is_dir())


def _frames_folder(source: Source) -> Path:
    return source.folder / f"{source.path.name}.frames"


def _picture(source: Source, frame: Any, number: int) -> str:
    video = frame.video
    if isinstance(video.filename, list):
        return str(video.filename[frame.frame_idx])
    name = Path(video.filename.replace("\\", "/"))
    path = _frames_folder(source) / f"{number}_{short_stem(name.stem)}" / f"{frame.frame_idx:06}.png"
    if not path.is_file():
        if not video.exists():
            places = (folder / name.name for folder in (*source.images, source.folder))
            if not (moved := next(filter(Path.is_file, places), None)):
                raise FacefitError(
                    f"{source.path}: cannot find {video.filename}; give its folder with --images"
                )
            video.replace_filename(str(moved))
        with replacing(path) as temporary:
            Image.fromarray(frame.image.squeeze()).save(temporary, compress_level=1)
    return str(path)
