"""How well a log covers the policies of a linear MDP.

Least squares fills in a pair's outcome from those of all logged pairs. So W is the tabular one,
with each logged pair's influence d^ρ·φᵀΣ_ρ⁻¹φ̄_π in place of the policy's own visits.
"""

from typing import NoReturn

import numpy as np
from jaxtyping import Bool, Float

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.truth import PerAction
from hybrid_jax.families.linear.coverage.geometry import Frequencies, Geometry
from hybrid_jax.families.tabular.coverage.concentrability import TabularCoverage
from hybrid_jax.families.tabular.truth import TabularTruth


class LinearMDPTruth(TabularTruth):
    features: Float[np.ndarray, "states actions d"]

    def coverage(self, behavior: PerAction) -> TabularCoverage:
        return LinearMDPCoverage(self, behavior)

    def choices(self, oracle: Oracle) -> NoReturn:
        raise TypeError("a log cannot be designed for a LinearMDP: for UCBVI, pass env.tabular")


class LinearMDPCoverage(TabularCoverage):
    def __init__(self, truth: LinearMDPTruth, behavior: PerAction) -> None:
        rows = truth.features.reshape(-1, truth.features.shape[-1])
        self.geometry = Geometry(rows, _by_row(truth.occupancy(behavior)))
        super().__init__(truth, behavior)

    def covers(self, policy: PerAction) -> Bool[np.ndarray, "*batch"]:
        return self.geometry.spans(_by_row(self.truth.occupancy(policy)))

    def blind_spots(self) -> Bool[np.ndarray, "horizon states actions"]:
        return self.geometry.uncovered().reshape(self.behavior.shape)

    def influence(self, policy: PerAction) -> PerAction:
        geometry = self.geometry
        mean = geometry.mean(_by_row(self.truth.occupancy(policy)))
        along = np.einsum("hrd,...hd->...hr", geometry.whitened, mean)
        return (geometry.logged * along).reshape(policy.shape)

    def costs(self, reach: PerAction, variances: PerAction) -> PerAction:
        """By Jensen's inequality, ‖φ̄‖² is at most the policy's mean of ‖φ‖²."""
        lengths = (self.geometry.whitened**2).sum(axis=-1).reshape(variances.shape)
        return lengths * (variances * (self.logged > 0)).max(axis=(1, 2), keepdims=True)

    def classical(self, policy: PerAction) -> float:
        return self.geometry.largest_ratio(_by_row(self.truth.occupancy(policy)))

    def _empirical_model(
        self, counts: np.ndarray, noise: Float[np.ndarray, "states"], random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The least-squares fit to each pair's averages."""
        transitions, rewards = super()._empirical_model(counts, noise, random)
        averages = np.concatenate([transitions, rewards[..., None]], axis=-1)
        rows = self.geometry.whitened
        weighted = (_by_row(counts.sum(axis=-1))[..., None] * rows).mT
        inverse = np.linalg.pinv(weighted @ rows, rtol=1e-12, hermitian=True)
        sums = weighted @ averages.reshape(*counts.shape[:2], -1, averages.shape[-1])
        fitted = (rows @ (inverse @ sums)).reshape(averages.shape)
        return fitted[..., :-1], fitted[..., -1]


def _by_row(table: PerAction) -> Frequencies:
    return table.reshape(*table.shape[:-2], -1)
