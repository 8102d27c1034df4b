"""How far our crops are from dlib's chips and from the ArcFace template, in pixels of the crop.

    python benchmarks/crops.py DATA/300w/test

Each labelled face is replaced by five bright spots on black, at several scales and turns. The spots are then
located in the finished crops, so the figures cover the resampling as well as the geometry.
"""

import sys

import dlib
import numpy as np

import facefit
from facefit.geometry import apply_transforms, rotations, unit_shapes
from facefit.images.align_crops import crop_faces, five_points

ARCFACE = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)


def spotted(spots, face_size):
    across, down = (
        np.exp(-(((np.arange(3 * face_size) - at[:, None]) / (face_size / 35)) ** 2)) for at in spots.T
    )
    return np.repeat((250 * down.T @ across).clip(0, 255).round().astype(np.uint8)[..., None], 3, axis=2)


def locate(crop, guesses):
    """The centre of the light nearest to each guess."""
    pixels = np.indices(crop.shape[:2])[::-1].reshape(2, -1).T
    nearest = np.linalg.norm(pixels[:, None] - guesses, axis=-1).argmin(axis=1)
    return np.array(
        [np.average(pixels, 0, crop[..., 0].ravel() * (nearest == i)) for i in range(len(guesses))]
    )


def gaps(points, scheme, face_size):
    spots = five_points(points[None], scheme)[0]
    image = spotted(spots, face_size)
    ours, (transform,) = crop_faces(image, points[None], scheme, "dlib")
    expected = apply_transforms(transform, spots)
    shape = dlib.full_object_detection(dlib.rectangle(0, 0, 1, 1), [dlib.point(*map(int, p)) for p in points])
    details = dlib.get_face_chip_details(shape, 150, 0.25)
    box = details.rect
    centre = np.array([box.left() + box.right(), box.top() + box.bottom()]) / 2
    geometry = (spots - centre) @ rotations(details.angle) * 149 / (box.right() - box.left()) + 74.5
    found, chip = locate(ours[0], expected), locate(dlib.get_face_chip(image, shape), expected)

    design = np.column_stack([spots @ [1, 1j], np.ones(5)])
    aligned = design @ np.linalg.lstsq(design, ARCFACE, rcond=None)[0]
    aligned = np.column_stack([aligned.real, aligned.imag])
    arcface = locate(crop_faces(image, points[None], scheme).images[0], aligned)
    pairs = (found, geometry), (found, chip), (chip, geometry), (arcface, aligned)
    return [np.linalg.norm(first - second, axis=1).max() for first, second in pairs]


def main(path):
    dataset, random = facefit.read_dataset(path), np.random.default_rng(0)
    shapes = unit_shapes(dataset.points[:: max(len(dataset) // 25, 1)])
    print(f"Largest distance over {len(shapes)} faces, turned by up to 45 degrees\n")
    print("| Face, px | To dlib's geometry | To dlib's pixels | dlib's pixels to its geometry | To ArcFace |")
    print("|---|---|---|---|---|")
    for size in (60, 100, 200, 400, 800):
        turned = shapes @ rotations(random.uniform(-np.pi / 4, np.pi / 4, len(shapes)))
        worst = np.max(
            [gaps(points, dataset.scheme, size) for points in ((turned + 1.5) * size).round()], axis=0
        )
        print(f"| {size} | " + " | ".join(f"{gap:.2f}" for gap in worst) + " |")


if __name__ == "__main__":
    main(sys.argv[1])
