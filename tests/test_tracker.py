import gc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import facefit
from facefit import FacefitError, Tracker
from facefit._native.sampling import as_pictures
from facefit.cascade.cascade import Cascade
from facefit.detection.base import N_COLUMNS, Detections
from facefit.detection.convnet import ConvDetector
from facefit.detection.search import Search
from facefit.modelfile.bundle import BUNDLED

SIDE = 150


@pytest.fixture(scope="module")
def head(photo):
    return photo[45 : 45 + SIDE, 150 : 150 + SIDE, 1]


def stage(*heads, wall=1):
    """A lit wall with heads at (x, y), later ones in front; `wall=-1` is another scene."""
    canvas = np.tile(np.linspace(30, 230, 480).astype(np.uint8)[::wall], (240, 1))
    picture = Image.fromarray(canvas)
    for head, corner in heads:
        picture.paste(Image.fromarray(head), corner)
    return np.asarray(picture)


def follow(frames, tracker=None, **options):
    tracker = tracker or Tracker(**options)
    return [tracker.update(frame, number / 30) for number, frame in enumerate(frames)]


def ids(results):
    return [faces.ids.tolist() for faces in results]


def distance(first, second):
    return np.linalg.norm(first - second, axis=-1).mean()


@pytest.mark.parametrize("name", BUNDLED)
def test_every_model_follows_a_moving_face_without_drift(head, name):
    model = facefit.load(name)
    frames = [stage((head, (150 + round(80 * np.sin(n / 12)), 40))) for n in range(200)]
    results = follow(frames, Tracker(model))
    assert ids(results) == [[0]] * 200
    assert distance(results[-1].points, model.detect(frames[-1]).points) < 2


def test_smoothing_removes_jitter_and_the_result_says_so(head):
    noise = np.random.default_rng(0).normal(0, 4, (50, 240, 480))
    frames = (stage((head, (150, 40))) + noise).clip(0, 255).astype(np.uint8)
    smooth, raw = (follow(frames, smooth=choice)[15:] for choice in (True, False))
    assert smooth[0].smoothed and not raw[0].smoothed
    for field in ("points", "pose"):
        steady, shaky = (
            np.abs(np.diff([getattr(f, field) for f in r], axis=0)).mean() for r in (smooth, raw)
        )
        assert steady < shaky / 2


@pytest.mark.parametrize(("flicker", "least", "most"), [(0, 0.5, 1.5), (1, 4, 7)])
def test_the_search_is_spread_over_the_frames_and_skips_what_is_still(
    head, monkeypatch, flicker, least, most
):
    tracker, frame = Tracker(), np.tile(stage((head, (150, 40))), (4, 1))
    tracker.update(frame, 0)
    work, glance = [], Search.glance

    def counted(search, image, min_size, *options, **more):
        work[-1] += image.size / min_size**2
        return glance(search, image, min_size, *options, **more)

    monkeypatch.setattr(Search, "glance", counted)
    for number in range(1, 55):
        work.append(0)
        noise = np.random.default_rng(number).integers(0, 1 + 24 * flicker, frame.shape, np.uint8)
        tracker.update(frame.clip(0, 230) + noise, number / 30)
    searches = np.array(work) / (frame.size / 40**2)
    assert searches.max() < 0.4 and least < searches.sum() < most


@pytest.mark.parametrize("zoom", [0.5, 1, 2])
@pytest.mark.parametrize("top", [130, 170, 200, 380])
def test_a_new_face_of_any_size_is_picked_up_in_any_band_and_on_a_seam(head, zoom, top):
    wall = np.tile(stage((head, (10, 40))), (3, 1))
    wall[240:] = stage()[0]
    entered = Image.fromarray(wall)
    entered.paste(Image.fromarray(head).resize((int(zoom * SIDE),) * 2), (170, top))
    assert ids(follow([wall] * 6 + [entered] * 15))[-1] == [0, 1]


@pytest.mark.parametrize("wait", [1, 7, 15])
def test_a_second_face_is_picked_up_within_half_a_second(head, wait):
    first, second = (head, (20, 40)), (head[:, ::-1], (300, 40))
    assert ids(follow([stage(first)] * wait + [stage(first, second)] * 15))[-1] == [0, 1]


@pytest.mark.parametrize("is_blank", [False, True])
@pytest.mark.parametrize(("gap", "later"), [(1, 0), (20, 0), (60, 1)])
def test_an_id_outlasts_a_short_gap_only_and_no_points_are_invented(head, gap, later, is_blank):
    seen, empty = stage((head, (150, 40))), stage() * (not is_blank)
    results = follow([seen] * 5 + [empty] * gap + [seen] * 3)
    assert ids(results) == [[0]] * 5 + [[]] * gap + [[later]] * 3
    assert results[5].points.shape == (0, 68, 2)


def test_a_lost_face_is_found_again_where_the_scan_is_blind(head, monkeypatch):
    seen, tracker = stage((head, (150, 40))), Tracker()
    follow([seen] * 5, tracker)
    monkeypatch.setattr(ConvDetector, "glance", lambda *_: Detections(np.empty((0, N_COLUMNS))))
    assert ids(follow([stage()] * 10 + [seen] * 3, tracker)) == [[]] * 10 + [[0]] * 3


def test_a_far_smaller_face_at_a_lost_ones_place_does_not_take_its_id(head):
    behind = np.asarray(Image.fromarray(head).resize((68, 68)))
    frames = [stage((head, (150, 40)))] * 5 + [stage()] * 3 + [stage((behind, (215, 85)))] * 15
    assert ids(follow(frames))[-1] == [1]


def test_a_cut_gives_a_new_id_even_to_a_face_at_the_same_place(head):
    frames = [stage((head, (150, 40)))] * 5 + [stage((head, (150, 40)), wall=-1)] * 5
    assert ids(follow(frames)) == [[0]] * 5 + [[1]] * 5


def test_neither_a_change_of_light_nor_a_jump_loses_the_id(head):
    frames = [stage((head, (150, 40)))] * 3 + [stage((head, (150, 40))) // 2] * 3 + [stage((head, (205, 50)))]
    assert ids(follow(frames)) == [[0]] * 7


@pytest.mark.parametrize(("lasts", "expected"), [(True, [[0], [0, 1]]), (False, [[0], [0]])])
def test_a_doubtful_newcomer_gets_an_id_only_if_it_lasts(head, monkeypatch, lasts, expected):
    alone, both = stage((head, (20, 40))), stage((head, (20, 40)), (head, (300, 40)))
    tracker = Tracker()
    tracker.update(alone, 0)
    monkeypatch.setattr("facefit.tracking.tracker.SURE", 2.0)  # no newcomer is sure
    searched = tracker.update(both, 0.5)
    assert ids([tracker.update(both, 0.6)]) == [[0]]
    assert ids([searched, tracker.update(both if lasts else alone, 0.75)]) == expected


def test_a_hand_over_the_face_keeps_the_id(head):
    hand = np.full((70, 60), 170, np.uint8)
    seen = ids(follow(stage((head, (150, 40)), (hand, (x, 105))) for x in range(80, 330, 6)))
    assert seen[0] == seen[-1] == [0] and all(frame in ([0], []) for frame in seen)


def test_a_face_that_leaves_is_let_go(head):
    seen = ids(follow(stage((head, (x, 40))) for x in range(250, 560, 8)))
    assert seen[:10] == [[0]] * 10 and seen[-12:] == [[]] * 12


def test_background_is_let_go_even_if_the_fit_stays_confident(head, monkeypatch):
    model, run = facefit.load(), Cascade.run
    tracker = Tracker(model)
    follow([stage((head, (150, 40)))], tracker)
    face = as_pictures(stage((head, (150, 40))))
    monkeypatch.setattr(Cascade, "run", lambda self, _, *others, **more: run(self, face, *others, **more))
    seen = ids(follow([stage()] * 90, tracker))
    assert seen[0] == [0] and seen[-10:] == [[]] * 10


def test_a_face_is_followed_at_rolls_at_which_it_would_not_be_found(head):
    picture = Image.fromarray(stage((head, (165, 45))))
    frames = [picture.rotate(min(3 * n, 150), Image.BILINEAR, fillcolor=128) for n in range(130)]
    assert ids(follow(frames)) == [[0]] * 130


@pytest.mark.parametrize(("order", "speed"), [(1, 6), (-1, 6), (1, 2)])
def test_faces_that_pass_each_other_keep_their_ids(head, order, speed):
    heads = ([(head, (10 + x, 35)), (head[:, ::-1], (320 - x, 50))] for x in range(0, 315, speed))
    first, *_, last = follow(stage(*pair[::order]) for pair in heads)
    assert first.ids.tolist() == last.ids.tolist() == [0, 1]
    assert first.boxes[:, 0].argmin() == last.boxes[:, 0].argmax()


def test_any_finite_time_is_taken(head):
    tracker, frame = Tracker(), stage((head, (150, 40)))
    for time in (5, 5, 5, 4.9, -3, 0, 1e-9, 0.03, 1e12, None, None):
        faces = tracker.update(frame, time)
        assert faces.ids.tolist() == [0] and np.isfinite(faces.points).all()
    with pytest.raises(FacefitError, match="finite"):
        tracker.update(frame, np.nan)


def test_frames_may_change_size_and_kind(photo, head):
    tracker = Tracker()
    frames = [photo, photo[:1, :1], Image.fromarray(photo), head, photo / 255]
    assert [len(faces) for faces in follow(frames, tracker)] == [1, 0, 1, 1, 1]


def test_results_belong_to_the_caller(photo):
    tracker, expected = Tracker(), follow([photo] * 3)
    for number in range(3):
        faces = tracker.update(photo[..., ::-1], number / 30, bgr=True)
        assert np.array_equal(faces.points, expected[number].points)
        faces.points[:] = 0


def test_a_model_without_a_detector_follows_given_boxes(photo):
    model = facefit.load()
    tracker, boxes = Tracker(replace(model, search=None)), model.detect(photo).boxes
    with pytest.raises(FacefitError, match="no detector"):
        tracker.update(photo, 0)
    results = [tracker.update(photo, n / 30, boxes=boxes if n in (0, 5) else None) for n in range(90)]
    assert ids(results) == [[0]] * 90


def test_a_model_for_whole_pictures_gives_one_object(photo):
    model = replace(facefit.load(), search=Search(None))
    assert ids(follow([photo[75:180, 172:277]] * 20, Tracker(model))) == [[0]] * 20


@pytest.mark.parametrize("options", [{"min_face": 1}, {"min_face": np.nan}, {"min_confidence": 2}])
def test_bad_settings_are_refused(options):
    with pytest.raises(FacefitError, match=next(iter(options))):
        Tracker(**options)


def test_memory_stays_flat_while_ids_come_and_go(head):
    tracker, sizes = Tracker(), []
    for number in range(361):
        faces = tracker.update(head if number % 3 == 0 else 0 * head, number)
        if number in (30, 360):
            gc.collect()
            sizes.append(len(gc.get_objects()))
    assert faces.ids[0] == 120 and sizes[1] - sizes[0] < 100


def test_each_signing_clip_has_one_id(shared):
    for path in sorted((shared / "videos").glob("sign_*")):
        seen = ids(faces for _, faces in facefit.track(path))
        assert seen.count([0]) + seen.count([]) == len(seen) and seen.count([0]) > 0.8 * len(seen), path.name


def test_a_calm_face_takes_fewer_stages_and_gets_the_same_points(head, monkeypatch):
    frames = [stage((head, (150 + number // 2 + 9 * (number > 20), 40))) for number in range(30)]
    model, firsts, run = facefit.load(), [], Cascade.run

    def counted(cascade, pictures, shapes, first=0, *more, **options):
        firsts.append(first)
        return run(cascade, pictures, shapes, first, *more, **options)

    def points(calm_from):
        firsts.clear()
        tracker = Tracker(replace(model, cascade=replace(model.cascade, calm_from=calm_from)), smooth=False)
        return np.array([tracker.update(frame).points for frame in frames])

    monkeypatch.setattr(Cascade, "run", counted)
    whole = points(None)
    apart = np.linalg.norm(points(len(model.cascade.stages) - 1) - whole, axis=-1).mean(axis=-1)
    assert apart.mean() < 0.3 and apart.max() < 0.6
    assert 4 <= firsts.count(model.cascade.track_from) <= 10
