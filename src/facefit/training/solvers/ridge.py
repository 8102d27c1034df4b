"""Principal components, and ridge regression from sums."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

# Ridge penalties to try, as powers of 10 ** 0.5 times the mean diagonal of the Gram matrix.
_POWERS, _FIRST_POWER = range(-8, 5), -1
_WILDEST_INPUT = 100


def tamed(inputs: np.ndarray) -> np.ndarray:
    """The features of a lost fit may be huge, or NaN."""
    return np.nan_to_num(inputs).clip(-_WILDEST_INPUT, _WILDEST_INPUT)


def principal_components(descriptors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From (p, n, d): each point's directions (p, d, count), mean (p, 1, d) and deviations (p, 1, count)."""
    mean = descriptors.mean(axis=1, keepdims=True)
    centred = descriptors - mean
    variances, directions = np.linalg.eigh(centred.swapaxes(1, 2) @ centred / descriptors.shape[1])
    return directions[..., : -count - 1 : -1], mean, np.sqrt(variances[:, None, : -count - 1 : -1].clip(1e-8))


class Sums(NamedTuple):
    """The normal equations of a weighted regression whose last input is the constant 1."""

    xx: np.ndarray
    xy: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> "Sums":
        roots = np.sqrt(weights, dtype=np.float32)[:, None]
        weighted = np.concatenate([inputs * roots, roots], axis=1, dtype=np.float32)
        return cls(weighted.T @ weighted, weighted.T @ (targets * roots).astype(np.float32))

    def plus(self, other: "Sums", share: float = 1.0) -> "Sums":
        return Sums(self.xx + np.float32(share) * other.xx, self.xy + np.float32(share) * other.xy)

    def solve(self, penalty: float) -> np.ndarray:
        """MIX (20), HPR (10): weights, with the bias as the last row."""
        system = self.xx.copy()
        system.flat[:: len(system) + 1] += penalty + 1e-9
        return cho_solve(
            cho_factor(system.T, overwrite_a=True, check_finite=False), self.xy, check_finite=False
        )

    def gain(self, weights: np.ndarray) -> float:
        """How much these weights lower the sum of squared errors."""
        return float((weights * (2 * self.xy - self.xx @ weights)).sum(dtype=float))


class Ridge(NamedTuple):
    weights: np.ndarray  # from both folds
    by_fold: tuple[np.ndarray, ...]  # from each alone


def cross_validated_ridge(first: Sums, second: Sums) -> Ridge:
    """Choose γ by two-fold validation, climbing along a grid in log space for as long as the gain rises."""
    unit = float(np.mean(first.xx.diagonal()[:-1] + second.xx.diagonal()[:-1])) / 2

    def attempt(power: int) -> tuple[float, int, tuple[np.ndarray, ...]]:
        try:
            by_fold = tuple(fold.solve(unit * 10 ** (power / 2)) for fold in (first, second))
        except np.linalg.LinAlgError:  # too weak a penalty for single precision
            return -np.inf, power, ()
        return second.gain(by_fold[0]) + first.gain(by_fold[1]), power, by_fold

    best = attempt(_FIRST_POWER)
    for direction in 1, -1:
        while best[1] + direction in _POWERS and (other := attempt(best[1] + direction))[0] > best[0]:
            best = other
        if best[1] != _FIRST_POWER:
            break
    return Ridge(first.plus(second).solve(unit * 10 ** (best[1] / 2)), best[2])
