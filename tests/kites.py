"""Drawn kites, whose six corners are known exactly."""

import numpy as np
from PIL import Image, ImageDraw

import facefit
from facefit.geometry import rotations
from facefit.schemes import numbered_scheme

KITE = np.array([[-1, -0.6], [0.1, -0.9], [1, -0.3], [0.7, 0.8], [0, 0.3], [-0.8, 0.7]])


def draw_kites(folder, count):
    random, samples = np.random.default_rng(0), []
    for number in range(count):
        corners = (KITE + random.normal(0, 0.07, KITE.shape)) @ rotations(random.normal(0, 0.1))
        corners = corners * random.uniform(42, 50) + 100 + random.normal(0, 5, 2)
        picture = Image.new("L", (800, 800), int(random.uniform(20, 90)))
        ImageDraw.Draw(picture).polygon(
            (4 * corners + 1.5).ravel().tolist(), fill=int(random.uniform(150, 250))
        )
        picture.reduce(4).save(folder / f"{number}.png")
        samples.append(facefit.Sample(folder / f"{number}.png", corners))
    return facefit.Dataset(numbered_scheme(6), samples, ["kites"])
