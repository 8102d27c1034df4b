"""Linear classifiers and their calibration."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def logistic(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
    """Newton's method on a stack of small problems: (..., n, d) inputs give (..., d + 1), the bias last."""
    inputs = np.concatenate([inputs, np.ones_like(inputs[..., :1])], axis=-1)
    ridge = np.append(np.full(inputs.shape[-1] - 1, penalty), 0.01 * penalty)
    solution = np.zeros((*inputs.shape[:-2], inputs.shape[-1], 1), inputs.dtype)
    for _ in range(10):
        chance = expit(inputs @ solution)[..., 0]
        slope = inputs.swapaxes(-1, -2) @ (weights * (chance - labels)).astype(inputs.dtype)[..., None]
        curve = inputs.swapaxes(-1, -2) @ (
            inputs * (weights * chance * (1 - chance)).astype(inputs.dtype)[..., None]
        )
        solution -= np.linalg.solve(curve + np.diag(ridge), slope + ridge[:, None] * solution)
    return solution[..., 0]


def platt(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The slope and offset that calibrate logits; labels of NaN are skipped. The slope is always positive."""
    known = np.isfinite(labels) & np.isfinite(logits)
    logits, labels = logits[known].astype(float), labels[known]
    if not 0 < labels.sum() < len(labels):
        return 1.0, 0.0
    slope, offset = logistic(logits[:, None], labels, np.ones(len(labels)), 1.0)
    return max(float(slope), 0.05), float(offset)


def large_classifier(inputs: np.ndarray, labels: np.ndarray, penalty: float, *, hinge: bool) -> np.ndarray:
    """Hinge loss (HPR 14) or logistic loss (5) by quasi-Newton descent: (n, d) inputs give (d + 1,), bias last."""
    mean, deviation = inputs.mean(axis=0), inputs.std(axis=0)
    deviation = np.sqrt(deviation**2 + 0.1 * np.median(deviation) ** 2 + 1e-12)
    standard, signs = (inputs - mean) / deviation, np.where(labels, 1, -1).astype(np.float32)

    def cost(solution: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (standard @ solution[:-1].astype(np.float32) + np.float32(solution[-1]))
        losses, pull = (
            (np.maximum(1 - margins, 0), margins < 1)
            if hinge
            else (np.logaddexp(0, -margins), expit(-margins))
        )
        pull = -signs * pull / np.float32(len(signs))
        gradient = np.append(pull @ standard + penalty * solution[:-1], pull.sum())
        return losses.mean(dtype=float) + penalty / 2 * solution[:-1] @ solution[:-1], gradient

    solution = minimize(
        cost, np.zeros(inputs.shape[1] + 1), jac=True, method="L-BFGS-B", options={"maxfun": 40}
    ).x
    weights = solution[:-1] / deviation
    return np.append(weights, solution[-1] - weights @ mean)
