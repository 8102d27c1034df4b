"""The job of `facefit measure`: a row for each person, their events, and a page."""

import json
import math
from collections.abc import Generator, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from facefit.batch.fitting import Fitter
from facefit.batch.inputs import Item
from facefit.batch.job import Job, Part
from facefit.batch.videos import VIDEOS, Videos, stoppable_frames
from facefit.errors import FacefitError, require_extra
from facefit.faces import Faces
from facefit.formats.text import csv_cell
from facefit.measuring.events import Event
from facefit.measuring.people import COLUMNS, Person, people_in_table, people_of
from facefit.measuring.signals import Recorder
from facefit.results.rows import Rows, result_kind
from facefit.tracking.tracker import Tracker
from facefit.video.frame import Frame
from facefit.video.track import track_frame

_PEOPLE_HEADER = ",".join(("file", *COLUMNS)) + "\n"
_REPORT_EVERY = 100  # frames
_BETTER_VIEW = 10  # degrees nearer to frontal, for a new thumbnail


def _csv_rows(rows: Iterable[Sequence[Any]]) -> str:
    cells = (
        (csv_cell(v) if isinstance(v, str) else "" if v is None else str(v) for v in row) for row in rows
    )
    return "".join(",".join(row) + "\n" for row in cells)


@dataclass(frozen=True)
class MeasureExport:
    """People wait as JSON Lines until these files, of which there is at least one, can be written."""

    people: Path | None
    events: Path | None
    report: Path | None

    @property
    def files(self) -> Sequence[Path]:
        return [path for path in (self.people, self.events, self.report) if path]

    def render(self, table: Path) -> dict[Path, bytes]:
        with table.open("rb") as lines:
            people = [json.loads(line) for line in lines]
        texts = {}
        if self.people:
            texts[self.people] = _PEOPLE_HEADER + _csv_rows(
                [p["file"], *p["summary"].values()] for p in people
            )
        if self.events:
            rows = ([p["file"], p["summary"]["id"], *event] for p in people for event in p["events"])
            texts[self.events] = _csv_rows([("file", *Event._fields), *rows])
        if self.report:
            from facefit.measuring.page import render_page

            texts[self.report] = render_page(people)
        return {path: text.encode(errors="surrogateescape") for path, text in texts.items()}


class MeasureJob(Job):
    """Without an export, the people's rows go to standard output."""

    media = VIDEOS
    is_streamed = True

    def __init__(self, fitter: Fitter, videos: Videos, export: MeasureExport | None, largest: bool) -> None:
        super().__init__(fitter, "jsonl" if export else "csv", export=export)
        self._videos = videos
        self._largest = largest
        self._has_page = bool(export and export.report)

    def settings(self) -> dict[str, object]:
        options = {
            "--largest": self._largest or None,
            "--fps": self._videos.fps,
            "--report": self._has_page or None,
        }
        return {"the command": "measure", **options}

    def outputs(self, item: Item) -> Sequence[Path]:
        return ()

    def header(self) -> Rows | None:
        return None if self.export else Rows(_PEOPLE_HEADER, "")

    def process(self, item: Item) -> Generator[Part, None, None]:
        if result_kind(item.path):
            yield self._part(list(people_in_table(item.path, self._largest)), {})
            return
        require_extra("video", "measuring a video")
        tracker = Tracker(self.fitter.model, largest=self._largest, **asdict(self.fitter.options))
        recorder = Recorder()
        thumbnails = _Thumbnails()
        with self._videos.open(item) as video:
            yield Part()
            try:
                for frame in stoppable_frames(video):
                    faces = track_frame(tracker, frame)
                    recorder.add(frame.time, faces)
                    if self._has_page:
                        thumbnails.see(frame, faces)
                    if frame.number % _REPORT_EVERY == 0:
                        min_face = self.fitter.min_face(*frame.grey().shape)
                        yield Part(
                            min_face=min_face, detail=f"{video.name}: {frame.time - video.start:.0f} s"
                        )
            except FacefitError:  # a damaged video still gives what came before the damage
                yield self._part(people_of(video.name, recorder), thumbnails.texts)
                raise
        yield self._part(people_of(video.name, recorder), thumbnails.texts)

    def _part(self, people: list[Person], thumbnails: dict[int, str]) -> Part:
        if not self.export:
            return Part(
                Rows(_PEOPLE_HEADER, _csv_rows([p.file, *p.summary.values()] for p in people)), len(people)
            )
        lines = []
        for person in people:
            events = [(event.event, round(event.start, 3), round(event.end, 3)) for event in person.events]
            record: dict[str, Any] = {"file": person.file, "summary": person.summary, "events": events}
            if self._has_page:
                from facefit.measuring.page import time_lines

                record |= {"lines": time_lines(person.signals), "thumbnail": thumbnails.get(person.id)}
            lines.append(json.dumps(record) + "\n")
        return Part(Rows("", "".join(lines)), len(people))


class _Thumbnails:
    """A near-frontal view of each id."""

    def __init__(self) -> None:
        self.texts: dict[int, str] = {}
        self._angles: dict[int, float] = {}

    def see(self, frame: Frame, faces: Faces) -> None:
        assert faces.ids is not None
        for row, identity in enumerate(faces.ids.tolist()):
            angle = 0.0 if faces.pose is None else math.hypot(*faces.pose[row, :2].tolist())
            if angle < self._angles.get(identity, math.inf) - _BETTER_VIEW:
                from facefit.measuring.page import thumbnail

                self.texts[identity] = thumbnail(frame.rgb(), faces[row])
                self._angles[identity] = angle
