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
from hybrid_jax.families.linear.parts import DesignMatrix, Fit, Prediction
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

    def absorb(self, stats: Kernel, steps: Trajectory, weights: Array = None) -> Kernel:
        stats = self._admit(stats, steps, weights)
        regression = self.line.absorb(stats.regression, _in_basis(stats.basis, steps), weights)
        return stats._replace(regression=regression)

    def refit(self, stats: Kernel) -> Kernel:
        return stats._replace(regression=self.line.refit(stats.regression))

    def update(self, stats: Kernel, pull: Trajectory) -> Kernel:
        stats = self._admit(stats, pull, None)
        return stats._replace(
            regression=self.line.update(stats.regression, _in_basis(stats.basis, pull))
        )

    def enlarged(self, stats: Kernel, larger: BanditSizes) -> Kernel:
        basis = stats.basis.enlarged(larger.n_features)
        sample = stats.sample.enlarged(larger.n_features)
        regression = self.line.enlarged(stats.regression, _widened(larger, basis))
        return stats._replace(regression=regression, basis=basis, sample=sample)

    def predict(self, stats: Kernel, design: DesignMatrix) -> Prediction:
        """What the landmarks do not explain of the kernel stays as uncertain as it began."""
        own, m = stats.regression, len(stats.basis.landmarks)
        found = self.line.predict(own, design)
        psi = design.columns[1 : 1 + m] + own.standardiser.origin[:m, None]  # they are only centred
        missed = (1 - (psi**2).sum(axis=0)).clip(0)
        # Over the rows, the parameters that they determine are the average row's leverage.
        determined = (1 - own.penalty * diagonal(own.ridge.inverse)).sum().clip(1)
        neglect = found.leverage * own.rows / determined
        return found._replace(
            neglect=neglect, unexplained=missed * self.noise(stats) / own.penalty[1]
        )

    def regression(self, stats: Kernel) -> tuple[Ridge, Float[Array, "p"]]:
        return self.line.regression(stats.regression)

    def with_regression(self, stats: Kernel, regression: Ridge) -> Kernel:
        return stats._replace(regression=self.line.with_regression(stats.regression, regression))

    def noise(self, stats: Kernel) -> Array:
        return self.line.noise(stats.regression)

    def design(self, stats: Kernel, features: Columns) -> Float[Array, "p n"]:
        return self.line.design(stats.regression, stats.basis.features(features.T).T)

    def solved_at(self, stats: Kernel) -> Int[Array, ""]:
        return stats.regression.solved_rows

    def bounds(
        self, stats: Kernel, mean: Values, below: Values, above: Values, cap: Scalar
    ) -> Bounds:
        return self.line.bounds(stats.regression, mean, below, above, cap)

    def ranking(self, stats: Kernel, found: Bounds, rule: Rule) -> Array:
        return self.line.ranking(stats.regression, found, rule)

    def known_range(self, stats: Kernel) -> tuple[Scalar, Scalar]:
        return self.line.known_range(stats.regression)

    def coordinates(self, stats: Kernel) -> tuple[Standardiser, Int[Array, ""]]:
        return stats.regression.standardiser, stats.built_from

    def rebased(self, sums: Moments, coordinates: tuple, stats: Kernel) -> Moments:
        moved = self.line.rebased(sums, coordinates[0], stats.regression)
        return namespace(sums).where(coordinates[1] == stats.built_from, moved, 0)

    def decayed(self, stats: Kernel, kept: Scalar) -> Kernel:
        sample = stats.sample._replace(weights=kept * stats.sample.weights)
        return super().decayed(stats, kept)._replace(sample=sample)

    def without_rows(self, stats: Kernel) -> Kernel:
        return _lacking(stats._replace(sample=stats.sample.emptied()), stats.sample.filled)

    def totals(self, stats: Kernel) -> BanditTotals:
        mark = stats.basis.whitening.diagonal().sum() + stats.built_from
        return self.line.totals(stats.regression)._replace(mark=np.asarray(mark))

    def aligned_with(self, stats: Kernel, totals: BanditTotals) -> Kernel:
        regression = self.line.aligned_with(stats.regression, totals)
        return _lacking(stats._replace(regression=regression), totals.rows.sum())

    def rebased_totals(
        self, stats: Kernel, totals: BanditTotals
    ) -> Float[Array, "parts models p p"]:
        return self.line.rebased_totals(stats.regression, totals)

    def warnings(self, stats: Kernel) -> Iterator[str]:
        return self.line.warnings(stats.regression)

    def _admit(self, stats: Kernel, steps: Trajectory, weights: Array) -> Kernel:
        """With these steps in the sample, and a new basis if they call for one."""
        xp = namespace(stats.built_from, steps.reward)
        wanted = xp.maximum(
            xp.maximum(2 * stats.built_from, OUTNUMBERED * stats.unsampled), FIRST_ROWS
        )
        if xp is np and wanted > SAMPLE_ROWS:
            return stats
        sample = stats.sample.including(steps, weights)
        missed = steps.valid.sum() - (sample.filled - stats.sample.filled)
        stats = when(sample.filled >= wanted, _rebuilt, stats, sample, self.line)
        return _lacking(stats._replace(sample=sample), missed)


def _rebuilt(stats: Kernel, sample: Sample, line: StandardisedFit) -> Kernel:
    """A basis from a larger sample, and the sums in it of the rows that the fit has kept.

    Those have yet to be solved, which the next `update` or `refit` does.
    """
    xp, old, known = namespace(stats.built_from), stats.regression, sample.rows[0]
    blank = standard_ridge.blank_like(old)
    placed = stats.basis.placed(known.observation, sample.filled)
    basis = search(placed, known, lambda steps: line.refit(line.absorb(blank, steps)))
    (steps, weights), regression = stats.sample.rows, blank
    if xp is not np or len(weights):
        regression = line.absorb(blank, _in_basis(basis, steps), weights)
    rows = xp.where(stats.sample.filled > 0, old.rows, 0)
    regression = regression._replace(ridge=regression.ridge._replace(rows=rows))
    return Kernel(regression, basis, stats.sample, sample.filled, 0 * stats.unsampled)


def _lacking(stats: Kernel, more: Array) -> Kernel:
    unsampled = namespace(stats.unsampled, more).minimum(stats.unsampled + more, SAMPLE_ROWS)
    return stats._replace(unsampled=unsampled.astype("int32"))


def _widened(spec: BanditSizes, basis: Basis) -> BanditSizes:
    """The regression's spec: the kernel's features come first, and are random effects."""
    m = len(basis.landmarks)
    effects = (*range(m), *(m + place for place in spec.effects))
    return spec.replace(n_features=m + spec.n_features, effects=effects)


def _in_basis(basis: Basis, steps: Trajectory) -> Trajectory:
    return steps._replace(observation=basis.features(steps.observation))
