import numpy as np
import pytest

from facefit import geometry
from facefit.cascade.run import place_in_boxes

SHAPES = np.random.default_rng(0).normal(0, 30, (4, 9, 2))


def test_boxes_skip_unlabelled_points():
    box = geometry.tight_boxes(np.array([[1, 9], [np.nan, np.nan], [5, 0]]))
    assert box.tolist() == [1, 0, 5, 9]
    assert (geometry.box_sizes(box), geometry.box_centres(box).tolist()) == (6, [3, 4.5])
    assert geometry.square_boxes(np.array([3, 4]), np.array(2)).tolist() == [2, 3, 4, 5]


def test_overlaps():
    others = np.array([[0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 6, 6], [1, 1, 1, 1]])
    np.testing.assert_allclose(geometry.box_overlaps(others[:1], others), [[1, 1 / 3, 0, 0]])


def test_positive_angles_turn_clockwise_on_screen():
    np.testing.assert_allclose(geometry.rotations(np.pi / 2) @ [1, 0], [0, 1], atol=1e-12)


def test_size_ignores_rotation_and_position():
    turned = SHAPES @ geometry.rotations(0.7) + 100
    np.testing.assert_allclose(geometry.shape_sizes(turned), geometry.shape_sizes(SHAPES))
    np.testing.assert_allclose(geometry.shape_sizes(geometry.unit_shapes(turned)), 1)


@pytest.mark.parametrize(("linear", "affine"), [([[0, -2], [2, 0]], False), ([[1, 0.5], [-0.2, 3]], True)])
def test_transforms_are_recovered_despite_unlabelled_points(linear, affine):
    matrix = np.column_stack([linear, [7, -3]])
    target = geometry.apply_transforms(matrix, SHAPES)
    np.testing.assert_allclose(geometry.apply_transforms(geometry.invert_transforms(matrix), target), SHAPES)
    target[:, 2] = np.nan
    np.testing.assert_allclose(
        geometry.fit_transforms(SHAPES, target, affine=affine), [matrix] * 4, atol=1e-9
    )


def test_a_similarity_never_mirrors():
    assert (np.linalg.det(geometry.fit_transforms(SHAPES, SHAPES * [-1, 1])[..., :2]) >= 0).all()


def test_the_kernel_places_shapes_as_numpy_does_and_stops_at_a_bad_box():
    corners = np.random.default_rng(1).uniform(-50, 50, (5, 2))
    boxes = np.hstack([corners, corners + np.array([[30, 7], [2, 90], [1, 1], [-4, 9], [8, 8]])])
    shapes = np.zeros((5, 9, 2), np.float32)
    assert place_in_boxes(SHAPES[0], boxes, 1e6, shapes) == 3
    np.testing.assert_allclose(shapes[:3], geometry.placed(SHAPES[0], boxes[:3]), rtol=1e-6)
