import numpy as np
import pytest

from facefit import FacefitError, Faces, Scheme, read_dataset
from facefit.geometry import apply_transforms, fit_transforms, unit_shapes
from facefit.schemes import IBUG68, WFLW98, numbered_scheme


@pytest.mark.parametrize("scheme", [IBUG68, WFLW98])
def test_mirroring_swaps_the_sides(scheme):
    for part in ("eye", "brow"):
        assert {scheme.mirror[i] for i in scheme.part(f"image_left_{part}")} == set(
            scheme.part(f"image_right_{part}")
        )
    assert scheme.mirror[scheme.normalizer[0]] == scheme.normalizer[1]
    assert len(set(scheme.names)) == len(scheme)


@pytest.mark.parametrize("name", ["300w/test/lfpw", "formats/coco/mmpose-wflw/test_wflw.json"])
def test_each_mirrored_point_of_real_faces_is_nearest_to_its_twin(shared, name):
    dataset = read_dataset(shared / name)
    shapes = unit_shapes(dataset.points)
    mean = apply_transforms(fit_transforms(shapes, shapes[0]), shapes).mean(axis=0)
    mirrored = mean[[*dataset.scheme.mirror]] * [-1, 1]
    mirrored = apply_transforms(fit_transforms(mirrored, mean), mirrored)
    for part in ("image_left_eye", "image_left_brow", "nose_base", "outer_lips"):
        mine, twins = (points[[*dataset.scheme.part(part)]] for points in (mean, mirrored))
        mine, twins = (unit_shapes(points) for points in (mine, twins))
        assert np.linalg.norm(mine[:, None] - twins, axis=-1).argmin(axis=1).tolist() == [
            *range(len(mine))
        ], part


def test_parts_select_points():
    faces = Faces(np.arange(136.0).reshape(1, 68, 2), IBUG68)
    np.testing.assert_array_equal(faces.part("mouth"), faces.points[:, 48:])
    assert faces.five_points[0, :, 0].tolist() == [77, 89, 60, 96, 108]
    with pytest.raises(FacefitError, match="this scheme has: jaw"):
        faces.part("ear")


def test_a_subset_keeps_the_relations_that_survive():
    eyes, one_eye = IBUG68.subset(IBUG68.part("eyes")), IBUG68.subset(IBUG68.part("image_left_eye"))
    assert (eyes.normalizer, eyes.mirror[0], len(eyes.edges)) == ((0, 9), 9, 12)
    assert (one_eye.normalizer, one_eye.mirror, list(one_eye.parts)) == (None, None, ["image_left_eye"])


def test_counts():
    assert (numbered_scheme(68), numbered_scheme(98), numbered_scheme(2).names) == (
        IBUG68,
        WFLW98,
        ("0", "1"),
    )
    with pytest.raises(FacefitError, match="limit"):
        numbered_scheme(10**9)


@pytest.mark.parametrize(
    "relations",
    [{"mirror": (1, 2, 0)}, {"edges": ((0, 3),)}, {"normalizer": (0,)}, {"hierarchy": (((0, 1),),)}],
)
def test_inconsistent_schemes_are_refused(relations):
    with pytest.raises(FacefitError, match="'three'"):
        Scheme("three", ("a", "b", "c"), **relations)
