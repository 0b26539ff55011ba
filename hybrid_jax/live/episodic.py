"""What the learners of episodes share: labelled actions, and choosing among them."""

from typing import TypeVar

import numpy as np

from hybrid_jax.data.log import Label
from hybrid_jax.families.neural.spec import VectorSpec
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.live.base import BaseLearner
from hybrid_jax.live.vocabulary import Labels, Vocabulary
from hybrid_jax.maths.choice import Mask, Preference, aside, at

SizesT = TypeVar("SizesT", TabularSpec, VectorSpec)


class EpisodicLearner(BaseLearner[SizesT]):
    """An answer is a plain value if the question `is_one` state, and otherwise an array."""

    _actions: Vocabulary

    @property
    def actions(self) -> tuple[Label, ...]:
        """The actions' labels."""
        return self._actions.labels

    @property
    def horizon(self) -> int:
        """The most steps in an episode."""
        return self.spec.horizon

    def _tried(
        self, preference: Preference, mask: Mask, epsilon: float, is_one: bool, is_logged: bool
    ) -> Labels:
        """The answer of `act`, with the probabilities if it `is_logged`."""
        picks = preference.choose(mask, self._rng, epsilon)
        actions = _like(is_one, self._actions.array[picks])
        if not is_logged:
            return actions
        return actions, _like(is_one, at(preference.probabilities(mask, epsilon), picks))

    def _safest(self, preference: Preference, mask: Mask, is_one: bool) -> Labels:
        return _like(is_one, self._actions.array[preference.choose(mask, aside(self._rng))])


def _like(is_one: bool, values: np.ndarray) -> Labels:
    return values.tolist()[0] if is_one else values
