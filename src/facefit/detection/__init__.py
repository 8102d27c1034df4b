"""Finding objects: detectors that propose boxes, and the checks that follow a fit."""
