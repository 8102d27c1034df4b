"""Following every face from frame to frame."""

import cmath
import math
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from facefit._native.sampling import Pixels, as_pixels, resample
from facefit.detection.search import default_min_face, distinct
from facefit.errors import require
from facefit.faces import Faces
from facefit.geometry import box_centres, box_sizes
from facefit.images import ImageLike, read_image
from facefit.kernels.scanning import TYPICAL
from facefit.model import MIN_CONFIDENCE, SMALLEST_FACE, Model, load
from facefit.tracking.scene_cuts import OTHER_SCENE, difference, sketch
from facefit.tracking.smoothing import Smoother
from facefit.tracking.track_state import Place, Template, Trail

SEARCH_EVERY = 0.45  # seconds
MAX_GAP = 1.0  # seconds for which a face that is out of sight keeps its id
MAX_ECLIPSE = 4.0  # the same, while it is expected behind another face
MAX_UNCONFIRMED = 2.0  # seconds for which a fit is followed although the detector sees no face there
CLOSE = 0.06  # in face sizes: a start within this needs no coarse stage
REACH = 1.0  # the largest `surprise` with which a face counts as one that was lost
KEPT = 0.8  # the share of a fit's own form in the next frame's start


class _Sighting(NamedTuple):
    face: Faces
    place: Place


class Tracker:
    """Follows every face through a video, and gives each an id. One tracker serves one video, in one thread.

    Args:
        model: by default the bundled one.
        smooth: filter the points and the pose over time; False gives each frame's raw fit.
        min_face, min_confidence, any_rotation: as for `Model.detect`. A face that has been found is followed
            at any size and roll.
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        smooth: bool = True,
        min_face: float | None = None,
        min_confidence: float | None = None,
        any_rotation: bool = False,
    ) -> None:
        self.model = model = model or load()
        if min_confidence is None:
            min_confidence = 0.0 if model.whole_image else MIN_CONFIDENCE
        blank = np.zeros((1, 1), np.uint8)
        if model.search:  # refuses bad settings now, not at the first search
            model.detect(blank, min_face=min_face, min_confidence=min_confidence)
        self._smooth, self._min_face, self._turns = smooth, min_face, 4 if any_rotation else 1
        self._min_confidence = min_confidence
        self._min_followed = max(min_confidence, MIN_CONFIDENCE * model.whole_image, 0.01)
        self._template = Template(model.start)
        self._nobody = model.align(blank, [])
        self._trails: list[Trail] = []
        self._in_view: dict[Trail, _Sighting] = {}
        self._ids = count()
        self._time, self._step, self._now, self._searched = math.inf, 1 / 30, 0.0, -math.inf
        self._scene: np.ndarray | None = None
        self._change = 0.0
        self._has_source = model.search is not None

    def update(
        self,
        frame: ImageLike,
        time: float | None = None,
        *,
        boxes: ArrayLike | None = None,
        bgr: bool = False,
    ) -> Faces:
        """The faces in the next frame, in the order of their ids, which count from 0.

        Args:
            time: the frame's time in seconds. A step that is zero, negative or not given counts as long as
                the one before it; at first, a thirtieth of a second.
            boxes: (n, 4) x0 y0 x1 y1 from another detector; those that hold a new face are followed from now.
        """
        self._has_source |= boxes is not None
        require(self._has_source, "this model has no detector: give it boxes, or train it with --detector")
        picture = read_image(frame, bgr=bgr)
        pixels = as_pixels(picture)
        self._tick(time)
        is_cut = self._notice_cut(sketch(pixels))
        before = {} if is_cut else self._in_view
        self._trails = [trail for trail in self._trails if trail in before or self._is_awaited(trail)]
        found = self._follow(picture, pixels, before)
        if boxes is not None:
            given = self.model.align(picture, boxes)
            self._admit(given[np.asarray(given.confidence) >= self._min_confidence], found)
        is_due = self._now - self._searched >= SEARCH_EVERY and not self.model.whole_image
        if self.model.search and (is_due or is_cut or not found or before.keys() - found.keys()):
            self._search(picture, found)
        self._in_view = found
        return self._report(found, before)

    def _tick(self, time: float | None) -> None:
        if time is not None:
            require(math.isfinite(time), f"a frame's time must be a finite number of seconds, not {time}")
            step, self._time = float(time) - self._time, float(time)
            self._step = min(step, 60.0) if step > 1e-5 else self._step
        self._now += self._step

    def _notice_cut(self, scene: np.ndarray) -> bool:
        """A cut is a large change that is also sudden: a fast pan builds up and goes on."""
        change = 0.0 if self._scene is None else difference(scene, self._scene)
        is_cut = change > max(OTHER_SCENE, 2 * self._change)
        for trail in self._trails:
            if is_cut and trail.scene is None:
                trail.scene = self._scene
        self._scene, self._change = scene, change
        return is_cut

    def _is_awaited(self, trail: Trail) -> bool:
        centre = trail.expected(self._now, in_view=False)
        others = (place for other, (_, place) in self._in_view.items() if other is not trail)
        is_eclipsed = any(abs(centre - place.centre) < place.size for place in others)
        if is_eclipsed and self._now - trail.seen < MAX_ECLIPSE:
            trail.accounted = self._now
        return self._now - max(trail.seen, trail.accounted) <= MAX_GAP + self._step

    def _belongs_here(self, trail: Trail) -> bool:
        return (
            trail.scene is None or self._scene is None or difference(trail.scene, self._scene) < OTHER_SCENE
        )

    def _follow(
        self, picture: np.ndarray, pixels: Pixels, before: dict[Trail, _Sighting]
    ) -> dict[Trail, _Sighting]:
        """Fit each known face where it is expected: with the fine stages, and failing that with all."""
        cascade, found = self.model.cascade, {}
        for trail in filter(self._belongs_here, self._trails):
            centre, sighting = trail.expected(self._now, trail in before), None
            if trail in before:
                sighting = self._fit(pixels, self._template.start(trail, centre, KEPT), cascade.track_from)
            if sighting is None or abs(sighting.place.centre - centre) > CLOSE * trail.place.size:
                start = self._template.start(trail, sighting.place.centre if sighting else centre, 0.0)
                again = self._fit(pixels, start, cascade.refine_from)
                if again and (sighting or self._confirm(picture, trail, again.place)):
                    sighting = again
            if sighting:
                found[trail] = sighting
        if len(found) < 2:
            return found
        # Where one face passes behind another, both fits land on the one in front.
        ranked = sorted(found, key=lambda t: (t not in before, t.surprise(found[t].place, self._now)))
        kept = distinct(np.concatenate([found[trail].face.points for trail in ranked]))
        return {trail: found[trail] for trail, is_kept in zip(ranked, kept, strict=True) if is_kept}

    def _fit(self, pixels: Pixels, start: np.ndarray, first: int) -> _Sighting | None:
        face = self.model.faces(self.model.cascade.run(pixels, start[None], first))
        assert face.confidence is not None
        place = self._template.locate(face.points[0])
        is_inside = 0 <= place.centre.real < pixels.width and 0 <= place.centre.imag < pixels.height
        is_sound = is_inside and place.size >= SMALLEST_FACE and face.confidence[0] >= self._min_followed
        return _Sighting(face, place) if is_sound else None

    def _search(self, picture: np.ndarray, found: dict[Trail, _Sighting]) -> None:
        """Run the detector, to find new faces and to check that the followed ones are faces still."""
        assert self.model.search
        self._searched = self._now
        min_face = self._min_face or default_min_face(*picture.shape[:2])
        logits, boxes, rolls = self.model.search.propose(picture, min_face, self._turns)
        centres, sizes, is_new = box_centres(boxes) @ [1, 1j], box_sizes(boxes), np.ones(len(boxes), bool)
        for trail, (_, place) in list(found.items()):
            is_same = (np.abs(centres - place.centre) < 0.4 * place.size) & (sizes < 2 * place.size)
            if is_same.any():
                trail.confirmed = self._now
            elif not self._confirm(picture, trail, place) and self._now - trail.confirmed > MAX_UNCONFIRMED:
                del found[trail]
                self._trails.remove(trail)
            is_new &= ~is_same
        if is_new.any():
            proposals = logits[is_new], boxes[is_new], rolls[is_new]
            self._admit(self.model.verify(picture, *proposals, self._min_confidence), found)

    def _confirm(self, picture: np.ndarray, trail: Trail, place: Place) -> bool:
        """Whether the detector, if there is one, sees a face at this place, shown upright and at a good size."""
        if self.model.search is None or self.model.whole_image:
            return True
        side, pixel = 96, cmath.rect(place.size / (1.3 * TYPICAL), cmath.phase(place.frame))
        corner = place.centre - pixel * complex(side, side) / 2
        matrix = np.array([[pixel.real, -pixel.imag, corner.real], [pixel.imag, pixel.real, corner.imag]])
        boxes = self.model.search.propose(resample(picture, matrix, side, side).astype(np.uint8), 24, 1)[1]
        is_face = bool((np.abs(box_centres(boxes) - side / 2).max(axis=1) < side / 6).any())
        trail.confirmed = self._now if is_face else trail.confirmed
        return is_face

    def _admit(self, faces: Faces, found: dict[Trail, _Sighting]) -> None:
        """Give each face that is not followed yet the id of the likeliest lost one, or else a new id."""
        shapes = np.concatenate([*(sighting.face.points for sighting in found.values()), faces.points])
        new = [
            _Sighting(f, self._template.locate(f.points[0])) for f in faces[distinct(shapes)[len(found) :]]
        ]
        lost = [trail for trail in self._trails if trail not in found and self._belongs_here(trail)]
        pairs = [
            (trail.surprise(place, self._now), index, trail)
            for index, (_, place) in enumerate(new)
            for trail in lost
        ]
        owners: dict[int, Trail] = {}
        for surprise, index, trail in sorted(pairs, key=lambda pair: pair[0]):
            is_near = surprise < REACH or trail.has_stayed(new[index].place)
            if is_near and index not in owners and trail not in owners.values():
                owners[index], trail.confirmed = trail, self._now
        for index, sighting in enumerate(new):
            if index not in owners:
                owners[index] = Trail(next(self._ids), sighting.face.points[0], sighting.place, self._now)
                self._trails.append(owners[index])
            found[owners[index]] = sighting

    def _report(self, found: dict[Trail, _Sighting], before: dict[Trail, _Sighting]) -> Faces:
        trails = [trail for trail in self._trails if trail in found]
        for trail in trails:
            face, place = found[trail]
            points, pose = face.points[0], np.zeros(3, np.float32) if face.pose is None else face.pose[0]
            if trail.seen < self._now:
                trail.move(points, place, self._now)
            if trail.smoother and trail in before:
                trail.smoother.smooth(points, pose, self._step)
            elif self._smooth:
                trail.smoother = Smoother(points, pose)
        first, *others = [found[trail].face for trail in trails] or [self._nobody]
        ids = np.array([trail.id for trail in trails], np.int64)
        return replace(sum(others, first), ids=ids, smoothed=self._smooth)
