"""The standardised regression, on a kernel's features and then the given ones."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.components import static
from hybrid_jax.core.policies import Bounds, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.kernel.basis import Basis
from hybrid_jax.families.kernel.scales import search
from hybrid_jax.families.linear import standard_ridge
from hybrid_jax.families.linear.bandit_totals import BanditTotals
from hybrid_jax.families.linear.moments import Moments
from hybrid_jax.families.linear.parts import Design, Fit, Prediction
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.sample import Sample
from hybrid_jax.families.linear.sizes import BanditSizes, Values
from hybrid_jax.families.linear.standard_ridge import Standard
from hybrid_jax.families.linear.standardised import StandardisedFit
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.compiler import when
from hybrid_jax.maths.products import Columns, diagonal
from hybrid_jax.maths.standardiser import Standardiser

# The basis is built from the first rows, and again whenever they have doubled, up to so many.
FIRST_ROWS, SAMPLE_ROWS = 16, 2048
# A new basis loses the rows that the sample lacks, so it waits until it has so many times as many.
OUTNUMBERED = 16
MAX_ENTRIES = 4_000_000  # models × landmarks²


class Kernel(NamedTuple):
    """A regression, and what gives it its features.

    Attributes:
        built_from: The rows that there were in the sample when the basis was built.
        unsampled: The rows that the sample lacks, counted up to its size.
    """

    regression: Standard
    basis: Basis
    sample: Sample
    built_from: Int[Array, ""]
    unsampled: Int[Array, ""]


class KernelFit(Fit[Kernel]):
    line: StandardisedFit
    landmarks: int = static()

    roughness = 2.0

    def n_landmarks(self, spec: BanditSizes) -> int:
        return min(self.landmarks, max(math.isqrt(MAX_ENTRIES // spec.n_models), 1))

    def init(self, spec: BanditSizes, xp: ModuleType) -> Kernel:
        basis = Basis.blank(spec.n_features, self.n_landmarks(spec), xp)
        zero = xp.zeros((), "int32")
        sample = Sample.empty(SAMPLE_ROWS, spec.n_features, xp)
        return Kernel(self.line.init(_widened(spec, basis), xp), basis, sample, zero, zero)

    def absorb(self, fit: Kernel, steps: Trajectory, weights: Array = None) -> Kernel:
        fit = self._admit(fit, steps, weights)
        regression = self.line.absorb(fit.regression, _in_basis(fit.basis, steps), weights)
        return fit._replace(regression=regression)

    def refit(self, fit: Kernel) -> Kernel:
        return fit._replace(regression=self.line.refit(fit.regression))

    def update(self, fit: Kernel, pull: Trajectory) -> Kernel:
        fit = self._admit(fit, pull, None)
        return fit._replace(regression=self.line.update(fit.regression, _in_basis(fit.basis, pull)))

    def enlarged(self, fit: Kernel, larger: BanditSizes) -> Kernel:
        basis = fit.basis.enlarged(larger.n_features)
        sample = fit.sample.enlarged(larger.n_features)
        regression = self.line.enlarged(fit.regression, _widened(larger, basis))
        return fit._replace(regression=regression, basis=basis, sample=sample)

    def predict(self, fit: Kernel, design: Design) -> Prediction:
        """What the landmarks do not explain of the kernel stays as uncertain as it began."""
        own, m = fit.regression, len(fit.basis.landmarks)
        found = self.line.predict(own, design)
        psi = design.columns[1 : 1 + m] + own.standardiser.origin[:m, None]  # they are only centred
        missed = (1 - (psi**2).sum(axis=0)).clip(0)
        # Over the rows, the parameters that they determine are the average row's leverage.
        determined = (1 - own.penalty * diagonal(own.ridge.inverse)).sum().clip(1)
        neglect = found.leverage * own.rows / determined
        return found._replace(
            neglect=neglect, unexplained=missed * self.noise(fit) / own.penalty[1]
        )

    def regression(self, fit: Kernel) -> tuple[Ridge, Float[Array, "p"]]:
        return self.line.regression(fit.regression)

    def with_regression(self, fit: Kernel, regression: Ridge) -> Kernel:
        return fit._replace(regression=self.line.with_regression(fit.regression, regression))

    def noise(self, fit: Kernel) -> Array:
        return self.line.noise(fit.regression)

    def design(self, fit: Kernel, features: Columns) -> Float[Array, "p n"]:
        return self.line.design(fit.regression, fit.basis.features(features.T).T)

    def solved_at(self, fit: Kernel) -> Int[Array, ""]:
        return fit.regression.solved_rows

    def bounds(
        self, fit: Kernel, mean: Values, below: Values, above: Values, cap: Scalar
    ) -> Bounds:
        return self.line.bounds(fit.regression, mean, below, above, cap)

    def ranking(self, fit: Kernel, found: Bounds, rule: Rule) -> Array:
        return self.line.ranking(fit.regression, found, rule)

    def known_range(self, fit: Kernel) -> tuple[Scalar, Scalar]:
        return self.line.known_range(fit.regression)

    def coordinates(self, fit: Kernel) -> tuple[Standardiser, Int[Array, ""]]:
        return fit.regression.standardiser, fit.built_from

    def carried(self, sums: Moments, coordinates: tuple, fit: Kernel) -> Moments:
        moved = self.line.carried(sums, coordinates[0], fit.regression)
        return namespace(sums).where(coordinates[1] == fit.built_from, moved, 0)

    def faded(self, fit: Kernel, kept: Scalar) -> Kernel:
        sample = fit.sample._replace(weights=kept * fit.sample.weights)
        return super().faded(fit, kept)._replace(sample=sample)

    def without_rows(self, fit: Kernel) -> Kernel:
        return _lacking(fit._replace(sample=fit.sample.emptied()), fit.sample.filled)

    def totals(self, fit: Kernel) -> BanditTotals:
        mark = fit.basis.whitening.diagonal().sum() + fit.built_from
        return self.line.totals(fit.regression)._replace(mark=np.asarray(mark))

    def meeting(self, fit: Kernel, totals: BanditTotals) -> Kernel:
        regression = self.line.meeting(fit.regression, totals)
        return _lacking(fit._replace(regression=regression), totals.rows.sum())

    def received(self, fit: Kernel, totals: BanditTotals) -> Float[Array, "parts models p p"]:
        return self.line.received(fit.regression, totals)

    def warnings(self, fit: Kernel) -> Iterator[str]:
        return self.line.warnings(fit.regression)

    def _admit(self, fit: Kernel, steps: Trajectory, weights: Array) -> Kernel:
        """With these steps in the sample, and a new basis if they call for one."""
        xp = namespace(fit.built_from, steps.reward)
        wanted = xp.maximum(xp.maximum(2 * fit.built_from, OUTNUMBERED * fit.unsampled), FIRST_ROWS)
        if xp is np and wanted > SAMPLE_ROWS:
            return fit
        sample = fit.sample.including(steps, weights)
        missed = steps.valid.sum() - (sample.filled - fit.sample.filled)
        fit = when(sample.filled >= wanted, _rebuilt, fit, sample, self.line)
        return _lacking(fit._replace(sample=sample), missed)


def _rebuilt(fit: Kernel, sample: Sample, line: StandardisedFit) -> Kernel:
    """A basis from a larger sample, and the sums in it of the rows that the fit has kept.

    Those have yet to be solved, which the next `update` or `refit` does.
    """
    xp, old, known = namespace(fit.built_from), fit.regression, sample.rows[0]
    blank = standard_ridge.blank_like(old)
    placed = fit.basis.placed(known.observation, sample.filled)
    basis = search(placed, known, lambda steps: line.refit(line.absorb(blank, steps)))
    (steps, weights), regression = fit.sample.rows, blank
    if xp is not np or len(weights):
        regression = line.absorb(blank, _in_basis(basis, steps), weights)
    rows = xp.where(fit.sample.filled > 0, old.rows, 0)
    regression = regression._replace(ridge=regression.ridge._replace(rows=rows))
    return Kernel(regression, basis, fit.sample, sample.filled, 0 * fit.unsampled)


def _lacking(fit: Kernel, more: Array) -> Kernel:
    unsampled = namespace(fit.unsampled, more).minimum(fit.unsampled + more, SAMPLE_ROWS)
    return fit._replace(unsampled=unsampled.astype("int32"))


def _widened(spec: BanditSizes, basis: Basis) -> BanditSizes:
    """The regression's spec: the kernel's features come first, and are random effects."""
    m = len(basis.landmarks)
    effects = (*range(m), *(m + place for place in spec.effects))
    return spec.replace(n_features=m + spec.n_features, effects=effects)


def _in_basis(basis: Basis, steps: Trajectory) -> Trajectory:
    return steps._replace(observation=basis.features(steps.observation))
