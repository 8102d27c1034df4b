import numpy as np
import pytest
import reference
from scipy.ndimage import maximum_filter

from facefit._native.sampling import resample
from facefit.detection.detector import SMALLEST
from facefit.geometry import box_centres, rotations
from facefit.kernels.scanning import FIRST, STEP, halve, orientation_cells
from facefit.training.detector.calibrate import face_detector


@pytest.mark.parametrize("seed", range(25))
def test_warp_matches_numpy_inside_and_outside_the_picture(seed):
    random = np.random.default_rng(seed)
    image = random.integers(0, 256, (*random.integers(8, 150, 2), *[3][: seed % 2]), np.uint8)
    linear = (
        rotations(random.uniform(0, 7)) * random.uniform(0.7, 1.3, 2) * random.choice([0.5, 1, 2, 3.5, 6])
    )
    matrix = np.column_stack([linear, random.uniform(-20, 120, 2)])
    np.testing.assert_allclose(
        resample(image, matrix, 21, 32), reference.warped(image, matrix, 21, 32), atol=0.05
    )


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        lambda image: image[..., ::-1].copy()[..., ::-1],
        lambda image: image[::-1, ::-1].copy()[::-1, ::-1],
        lambda image: np.dstack([image, image[..., 0]])[..., :3],
        lambda image: np.dstack([image[..., ::-1], image[..., 0]])[..., 2::-1],
        lambda image: image.repeat(2, axis=1)[:, ::2],
    ],
)
@pytest.mark.parametrize("scale", [1, 2, 3, 7])
def test_every_memory_layout_gives_the_same_pixels(photo, view, scale):
    matrix = np.eye(2, 3) * scale
    assert np.array_equal(resample(view(photo), matrix, 512, 512), resample(photo, matrix, 512, 512))


def test_halving_averages_blocks():
    frame, out = np.random.default_rng(0).random((21, 32), np.float32), np.empty((10, 16), np.float32)
    halve(frame.ravel(), 32, 10, 16, out.ravel())
    np.testing.assert_allclose(out, frame[:20].reshape(10, 2, 16, 2).mean(axis=(1, 3)), rtol=1e-6)


@pytest.mark.parametrize(("rows", "columns"), [(4, 4), (9, 20), (17, 5)])
def test_orientation_cells_match_numpy(photo, rows, columns):
    frame = resample(photo[80:, 170:], np.eye(2, 3), 3 * rows + 3, 3 * columns + 2)
    spare, out = np.full((2, 10_000), np.nan, np.float32)
    orientation_cells(frame.ravel(), frame.shape[1], rows, columns, spare, out)
    expected = np.pad(reference.cells(frame.astype(float), rows, columns), ((1, 1), (1, 1), (0, 0)))
    np.testing.assert_allclose(out[: expected.size] ** 2, expected.ravel() ** 2, atol=1e-3)


def test_the_detector_finds_the_peak_that_numpy_finds(photo):
    detector, small = face_detector(), reference.shrunk(photo, 4).astype(np.uint8)[:65, :110]
    outputs = reference.convolved(reference.cells(small.astype(float), 21, 36), detector)
    peaks = (outputs[..., 0] == maximum_filter(outputs[..., 0], 3)) & (outputs[..., 0] > 0)
    ((row, column),) = np.argwhere(peaks)
    best = detector.find(small, SMALLEST, 0.0)[0]
    assert best[0] == pytest.approx(outputs[row, column, 0], abs=0.01)
    centre = (outputs[row, column, 1:3] + [column, row]) * STEP + FIRST
    np.testing.assert_allclose(box_centres(best[1:5]), centre, atol=0.05)


@pytest.mark.parametrize("turn", range(4))
def test_the_detector_places_turned_faces(photo, turn):
    marker = np.zeros((400, 512))
    marker[tuple(box_centres(face_detector().find(photo[:400], 60, 0.0)[0, 1:5])[::-1].astype(int))] = 1
    best = face_detector().find(np.rot90(photo[:400], -turn), 60, 0.0, turns=4)[0]
    assert best[5] == turn
    np.testing.assert_allclose(box_centres(best[1:5]), np.argwhere(np.rot90(marker, -turn))[0, ::-1], atol=6)
