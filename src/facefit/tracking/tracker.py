"""Following every face from frame to frame."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from facefit._native.sampling import as_pictures
from facefit.cascade.cascade import Fit
from facefit.cascade.outputs import POINTS
from facefit.detection.base import N_COLUMNS, Detections
from facefit.detection.suppress import distinct
from facefit.errors import FacefitError, require
from facefit.faces import Faces
from facefit.geometry import as_complex
from facefit.images import ImageLike, read_image
from facefit.model import MIN_CONFIDENCE, DetectOptions, Model, load
from facefit.tracking.follower import Follower, PlacedFit
from facefit.tracking.main_face import MainFace
from facefit.tracking.scene_cuts import CutDetector
from facefit.tracking.schedule import CONFIRMING, SEARCH_EVERY, SearchSchedule
from facefit.tracking.smoothing import Smoother
from facefit.tracking.track_state import Place, Track

MAX_GAP = 1.0  # seconds for which a face that is out of sight keeps its id
MAX_COVERED = 4.0  # the same, while it is expected behind another face
MAX_UNCONFIRMED = 2.0  # seconds for which a fit is followed although the detector sees no face there
CLOSE = 0.06  # in face sizes: a start within this needs no coarse stage
MAX_MATCH_COST = 1.0  # with which a face counts as one that was lost
SAME_FACE = 0.4  # in face sizes: a candidate this near, and under twice the size, is a face that is followed
PLAIN_LOGIT = 2.0  # from which a rough candidate confirms a followed face, without being checked
SURE = 0.9  # a newcomer with less confidence gets no id until it has lasted for
PROBATION = 0.2  # seconds
LEAST_FOLLOWED = 0.01  # confidence, whatever the user allows

_FIRST_STEP = 1 / 30  # seconds
_STEP_RANGE = (1e-5, 60.0)


_Fits = dict[Track, PlacedFit]


class Tracker:
    """Follows every face through a video, and gives each an id. One tracker serves one video, in one thread.

    Args:
        model: by default the bundled one.
        smooth: filter the points and the pose over time; False gives each frame's raw fit.
        min_face, min_confidence, any_rotation: as for `Model.detect`. A face that has been found is followed
            at any size and roll.
        mesh, focal_length: as for `Model.detect`.
        count: how many objects there are. Ids then stay under it: whatever is found takes the id of the nearest
            that is missing, however long ago it was seen.
        largest: give only the main face. It stays so until another is a quarter larger, or it is gone for a second.

    Raises:
        FacefitError: if an option is out of range.

    Example:
        >>> tracker = facefit.Tracker()
        >>> [tracker.update(photo, time=number / 30).ids.tolist() for number in range(3)]
        [[0], [0], [0]]
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        smooth: bool = True,
        min_face: float | None = None,
        min_confidence: float | None = None,
        any_rotation: bool = False,
        mesh: bool = False,
        focal_length: float | None = None,
        count: int | None = None,
        largest: bool = False,
    ) -> None:
        require(count is None or count > 0, f"count must be 1 or more, not {count}")
        self._count = count
        self._main = MainFace() if largest else None
        self.model = model = model or load()
        self._smooth = smooth
        self._options = DetectOptions(min_face, min_confidence, any_rotation, mesh, focal_length)
        # Also for a model of whole pictures: a frame may lack its object.
        self._min_confidence = MIN_CONFIDENCE if min_confidence is None else min_confidence
        least_followed = MIN_CONFIDENCE if model.whole_image else LEAST_FOLLOWED
        self._follower = Follower(model, max(self._min_confidence, least_followed))
        self._schedule = model.search and SearchSchedule(
            model.search, any_rotation and model.cascade.headings == 1
        )
        self._has_source = model.search is not None
        self._cuts = CutDetector()
        self._tracks: list[Track] = []
        self._in_view: _Fits = {}
        self._doubtful: list[tuple[np.ndarray, float]] = []  # newcomers' points, and when each came
        self._ids = itertools.count()
        self._time = math.inf  # the caller's
        self._step = _FIRST_STEP
        self._now = 0.0

    def update(
        self,
        frame: ImageLike,
        time: float | None = None,
        *,
        boxes: ArrayLike | None = None,
        bgr: bool = False,
    ) -> Faces:
        """Take the next frame.

        Args:
            time: the frame's time in seconds. A step that is zero, negative or not given counts as long as
                the one before it; at first, a thirtieth of a second.
            boxes: (n, 4) x0 y0 x1 y1 from another detector; those that hold a new face are followed from now.

        Returns:
            The frame's faces, in the order of their ids, which count from 0.

        Raises:
            FacefitError: if the frame cannot be read, or a model without a detector has never been given boxes.
        """
        self._has_source |= boxes is not None
        require(self._has_source, "this model has no detector: give it boxes, or train it with --detector")
        picture = read_image(frame, bgr=bgr)
        pictures = as_pictures(picture)
        self._tick(time)
        is_cut = self._notice_cut(pictures)
        before = {} if is_cut else self._in_view
        self._tracks = [track for track in self._tracks if track in before or self._is_awaited(track)]
        found = self._follow(picture, pictures, before)
        if self._doubtful:
            self._admit_lasting(picture, pictures, found)
        if boxes is not None:
            given = self.model.align(picture, boxes)
            self._admit(given[np.asarray(given.confidence) >= self._min_confidence], found)
        has_lost_one = not before.keys() <= found.keys()
        self._search(picture, found, at_once=is_cut or has_lost_one or not found)
        self._in_view = found
        faces = self._report(pictures, found, before)
        return self._main.among(faces, self._now) if self._main else faces

    def _tick(self, time: float | None) -> None:
        if time is not None:
            if not math.isfinite(time):
                raise FacefitError(f"a frame's time must be a finite number of seconds, not {time}")
            step = float(time) - self._time
            self._time = float(time)
            if step > _STEP_RANGE[0]:
                self._step = min(step, _STEP_RANGE[1])
        self._now += self._step

    def _notice_cut(self, pictures: np.ndarray) -> bool:
        scene = self._cuts.thumbnail
        is_cut = self._cuts.is_cut(pictures)
        for track in self._tracks:
            if is_cut and track.scene is None:
                track.scene = scene
        return is_cut

    def _is_awaited(self, track: Track) -> bool:
        if self._count:
            return True
        centre = track.expected_centre(self._now, in_view=False)
        others = (fit.place for other, fit in self._in_view.items() if other is not track)
        is_covered = any(abs(centre - place.centre) < place.size for place in others)
        if is_covered and self._now - track.seen < MAX_COVERED:
            track.covered = self._now
        return not self._is_overdue(track)

    def _is_overdue(self, track: Track) -> bool:
        return self._now - max(track.seen, track.covered) > MAX_GAP + self._step

    def _belongs_here(self, track: Track) -> bool:
        return bool(self._count) or track.scene is None or self._cuts.shows(track.scene)

    def _follow(self, picture: np.ndarray, pictures: np.ndarray, before: _Fits) -> _Fits:
        """Fit each known face where it is expected: with the fine stages, and failing that with all."""
        found = {}
        for track in filter(self._belongs_here, self._tracks):
            if self._is_overdue(track):
                continue  # only the search can find it now
            centre = track.expected_centre(self._now, track in before)
            fit = self._follower.closely(pictures, track, centre, self._now) if track in before else None
            if fit is None or abs(fit.place.centre - centre) > CLOSE * track.place.size:
                again = self._follower.afresh(pictures, track, fit.place.centre if fit else centre)
                if again and (fit or self._confirm(picture, track, again.place)):
                    fit = again
            if fit:
                found[track] = fit
        if len(found) < 2:
            return found
        # Where one face passes behind another, both fits land on the one in front.
        ranked = sorted(found, key=lambda t: (t not in before, t.match_cost(found[t].place, self._now)))
        kept = distinct(np.concatenate([found[track].fields[POINTS] for track in ranked]))
        return {track: found[track] for track, is_kept in zip(ranked, kept, strict=True) if is_kept}

    def _search(self, picture: np.ndarray, found: _Fits, at_once: bool) -> None:
        """Run the detector, to find new faces and to check that the followed ones are faces still."""
        if not (self._schedule and self.model.search) or (self.model.whole_image and not at_once):
            return
        min_face = self._options.smallest_face(self.model.search, *picture.shape[:2])
        if at_once:
            parts, ends_round = [self._schedule.search_all(picture, min_face, self._now)], True
        else:
            parts, ends_round = self._schedule.search_due(picture, min_face, self._now)
        if len(found) < len(self._tracks) and self.model.search.detector:
            parts.append(self.model.search.detector.guessed(self._last_places(found)))
        for rough in filter(len, parts):
            unsettled = self._not_followed(rough, found, PLAIN_LOGIT)
            new = self._not_followed(
                self.model.search.checked(picture, unsettled, min_face), found, CONFIRMING
            )
            if len(new):
                faces = self.model.verify(picture, new, self._min_confidence)
                must_wait = (np.asarray(faces.confidence) < SURE) & (not self.model.whole_image)
                self._admit(faces[~must_wait], found)
                self._admit(faces[must_wait], found, only_lost=True)
                self._doubtful += [(face.points, self._now) for face in faces[must_wait]]
        if ends_round:
            self._drop_unconfirmed(picture, found)

    def _last_places(self, found: _Fits) -> Detections:
        """Of the faces that were lost lately, as candidates with a logit of 0."""
        lost = (track for track in self._lost(found) if not self._is_overdue(track))
        return Detections(np.array([[0, *track.square()] for track in lost]).reshape(-1, N_COLUMNS))

    def _lost(self, found: _Fits) -> list[Track]:
        return [track for track in self._tracks if track not in found and self._belongs_here(track)]

    def _admit_lasting(self, picture: np.ndarray, pictures: np.ndarray, found: _Fits) -> None:
        """A hand or a fold may look like a face for a moment. It must not flash up, and take an id."""
        doubtful, self._doubtful = self._doubtful, []
        for points, since in itertools.compress(
            doubtful, _are_new(found, [points for points, _ in doubtful])
        ):
            fit = self._follower.from_points(pictures, points)
            if fit and self._now - since < PROBATION:
                self._doubtful.append((fit.fields[POINTS], since))
            elif fit and self._schedule and self._schedule.sees_face(picture, fit.place):
                self._admit(self.model.faces(fit.fields), found)

    def _not_followed(self, candidates: Detections, found: _Fits, least: float) -> Detections:
        """Those that lie on no followed face. Where one of the others has the `least` logit, they confirm its track."""
        if not len(candidates):
            return candidates
        centres = as_complex(candidates.centres)
        is_new = np.ones(len(candidates), bool)
        for track, (_, place) in found.items():
            is_same = (np.abs(centres - place.centre) < SAME_FACE * place.size) & (
                candidates.sizes < 2 * place.size
            )
            if (candidates.logits[is_same] > least).any():
                track.confirmed = self._now
                is_new &= ~is_same
        return candidates.select(is_new)

    def _drop_unconfirmed(self, picture: np.ndarray, found: _Fits) -> None:
        for track, fit in list(found.items()):
            was_missed = self._now - track.confirmed > SEARCH_EVERY
            if (
                was_missed
                and not self._confirm(picture, track, fit.place)
                and self._now - track.confirmed > MAX_UNCONFIRMED
            ):
                del found[track]
                if not self._count:
                    self._tracks.remove(track)

    def _confirm(self, picture: np.ndarray, track: Track, place: Place) -> bool:
        """Whether the detector, if there is one, sees a face at this place."""
        if not self._schedule or self.model.whole_image:
            return True
        is_face = self._schedule.sees_face(picture, place)
        if is_face:
            track.confirmed = self._now
        return is_face

    def _admit(self, faces: Faces, found: _Fits, *, only_lost: bool = False) -> None:
        """Give each face that is not followed yet the id of the likeliest lost one, or else a new id."""
        if not len(faces):
            return
        locate = self._follower.template.locate
        new = [PlacedFit(face.arrays, locate(face.points)) for face in faces[_are_new(found, [faces.points])]]
        lost = self._lost(found)
        pairs = [
            (track.match_cost(fit.place, self._now), index, track)
            for index, fit in enumerate(new)
            for track in lost
        ]
        owners: dict[int, Track] = {}
        for cost, index, track in sorted(pairs, key=lambda pair: pair[0]):
            is_near = cost < MAX_MATCH_COST or track.has_stayed(new[index].place)
            if (
                (is_near or len(self._tracks) == self._count)
                and index not in owners
                and track not in owners.values()
            ):
                owners[index] = track
                track.confirmed = self._now
        for index, fit in enumerate(new):
            if index not in owners and not only_lost and len(self._tracks) != self._count:
                owners[index] = Track(next(self._ids), fit.fields[POINTS], fit.place, self._now)
                self._tracks.append(owners[index])
            if index in owners:
                found[owners[index]] = fit

    def _report(self, pictures: np.ndarray, found: _Fits, before: _Fits) -> Faces:
        tracks = [track for track in self._tracks if track in found]
        for track in tracks:
            fields, place = found[track]
            if track.seen < self._now:
                track.move(fields[POINTS], place, self._now)
            if track.smoother and track in before:
                track.smoother.smooth(fields, self._step)
            elif self._smooth:
                track.smoother = Smoother(fields)
        rows = [self._fields(pictures, track, found[track].fields) for track in tracks]
        rows = rows or [self.model.no_faces(self._options.mesh).arrays]
        arrays: dict[str, Any] = rows[0]
        if len(rows) > 1:
            arrays = {name: np.concatenate([row[name] for row in rows]) for name in arrays}
        ids = np.array([track.id for track in tracks], np.int64)
        return Faces(scheme=self.model.scheme, ids=ids, smoothed=self._smooth, **arrays)

    def _fields(self, pictures: np.ndarray, track: Track, fit: Fit) -> Fit:
        """The mesh is built on the smoothed points, so that its lips and lids stay on them."""
        fields = {name: fit[name] for name in (POINTS, *self.model.estimates)}
        whole_face = self.model.whole_face
        if not (self._options.mesh and whole_face):
            return fields
        smooth = track.smoother.smooth_reading if track.smoother else None
        return fields | whole_face.fields(pictures, fit, self._options.focal_length, smooth)


def _are_new(found: _Fits, shapes: list[np.ndarray]) -> np.ndarray:
    """Which of the shapes lie neither on a followed face nor on an earlier shape."""
    return distinct(np.concatenate([*(fit.fields[POINTS] for fit in found.values()), *shapes]))[len(found) :]
