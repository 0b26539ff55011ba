"""Algorithm 1 written out plainly: NumPy, float64, a fresh solve in every episode.

Nothing here comes from the package.
"""

import numpy as np

SIGNS = {"optimism": (1, 1), "uncertainty": (0, 1), "pessimism": (1, -1)}


class PlainLinUCB:
    """`offers` is [arms, d]. A disjoint model gives every arm the same row."""

    def __init__(self, n_arms, d, beta, cap=np.inf, ridge=1.0, clip=None, disjoint=False):
        self.beta, self.cap, self.clip = beta, cap, clip or (-np.inf, np.inf)
        self.model_of = np.arange(n_arms) if disjoint else np.zeros(n_arms, int)
        self.gram = np.tile(ridge * np.eye(d), (n_arms, 1, 1))
        self.moment = np.zeros((n_arms, d))

    def add(self, phi, arm, reward):
        self.gram[self.model_of[arm]] += np.outer(phi, phi)
        self.moment[self.model_of[arm]] += reward * phi

    def choose(self, offers, rule):
        solved = np.linalg.solve(self.gram[self.model_of], offers[..., None])[..., 0]
        estimate = (solved * self.moment[self.model_of]).sum(axis=1)
        bonus = np.minimum(self.beta * np.sqrt((solved * offers).sum(axis=1)), self.cap)
        if rule == "uncertainty":
            return bonus.argmax()
        return np.clip(estimate + SIGNS[rule][1] * bonus, *self.clip).argmax()


class PlainUCBVI:
    """Rewards are estimated unless `known` gives them. No step pays less than `least`."""

    def __init__(self, shape, beta, cap, known=None, least=0):
        self.beta, self.cap, self.known, self.least = beta, cap, known, min(least, 0)
        self.moves, self.earned = np.zeros((*shape, shape[1])), np.zeros(shape)

    def add(self, step, state, action, reward, following):
        self.moves[step, state, action, following] += 1
        self.earned[step, state, action] += reward

    def scores(self, rule):
        visits, n_states = self.moves.sum(axis=-1), self.moves.shape[-1]
        seen = np.maximum(visits, 1)
        bonus = np.where(visits > 0, np.minimum(self.beta / np.sqrt(seen), self.cap), 1)
        rewards = self.earned / seen if self.known is None else self.known
        gains = SIGNS[rule][0] * rewards + SIGNS[rule][1] * bonus
        scores, values = np.zeros(visits.shape), np.zeros(n_states)
        for step in reversed(range(len(visits))):
            ahead = self.moves[step] @ values / seen[step]
            scores[step] = gains[step] + np.where(visits[step] > 0, ahead, values.mean())
            if rule == "pessimism":
                scores[step] = np.maximum(scores[step], self.least * (len(visits) - step))
            values = scores[step].max(axis=1)
        return scores

    def policy(self, rule):
        return self.scores(rule).argmax(axis=-1)


def value(transitions, rewards, start, policy=None):
    """The value of a deterministic policy, or V* without one."""
    values, states = np.zeros(len(start)), np.arange(len(start))
    for step in reversed(range(len(rewards))):
        scores = rewards[step] + transitions[step] @ values
        values = scores.max(axis=1) if policy is None else scores[states, policy[step]]
    return start @ values


def outcome(probabilities, uniform):
    return int(np.searchsorted(probabilities.cumsum(), uniform, side="right"))
