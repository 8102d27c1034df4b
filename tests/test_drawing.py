from dataclasses import replace

import numpy as np
import pytest

from facefit import Faces
from facefit.drawing import HIDDEN, VISIBLE, draw_faces
from facefit.schemes import numbered_scheme

BLACK = np.zeros((400, 400), np.uint8)
CORNERS = Faces(np.array([[[50, 60], [350, 60], [350, 340], [50, 340]]], np.float32), numbered_scheme(4))


def test_hidden_points_have_their_own_colour_and_the_input_is_untouched():
    image = np.zeros((400, 400, 3), np.uint8)
    picture = draw_faces(image, replace(CORNERS, occlusion=np.array([[0.1, 0.9, 0.1, 0.1]])))
    assert (picture.getpixel((50, 60)), picture.getpixel((350, 60))) == (VISIBLE, HIDDEN)
    assert not image.any()


@pytest.mark.parametrize("shift", [0, 0.3, 0.5, 0.8])
def test_dots_are_antialiased_and_centred_on_their_points(shift):
    points = CORNERS.points / 3 + shift
    green = np.asarray(draw_faces(BLACK, replace(CORNERS, points=points)))[:50, :50, 1].astype(float)
    centre = (np.indices(green.shape)[::-1] * green).sum(axis=(1, 2)) / green.sum()
    np.testing.assert_allclose(centre, points[0, 0], atol=0.25)
    assert len(np.unique(green)) > 3


def test_faces_outside_the_picture_or_not_finite_draw_nothing():
    points = CORNERS.points + np.array([-1000, 1e12, np.nan])[:, None, None]
    assert draw_faces(BLACK, replace(CORNERS, points=points)).getbbox() is None


def test_ids_are_written_above_the_face():
    assert not np.asarray(draw_faces(BLACK, CORNERS))[:45].any()
    assert np.asarray(draw_faces(BLACK, replace(CORNERS, ids=np.array([3]))))[:45].max() == 255


def test_the_blue_axis_follows_the_nose():
    faces = replace(CORNERS, pose=np.array([[0.0, 40, 0]]))
    assert draw_faces(BLACK, faces).getpixel((150, 200)) == (0, 0, 0)
    assert np.argmax(draw_faces(BLACK, faces, pose=True).getpixel((150, 200))) == 2
