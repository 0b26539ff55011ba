"""prototype"""
from typing import NamedTuple, Any
import jax, jax.numpy as jnp, optax
from jax import lax
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.components import static
from hybrid_jax.core.policies import Bounds
from hybrid_jax.families.neural.replay import Replay
from hybrid_jax.families.neural.scaling import Inputs, Returns
from hybrid_jax.maths.sampling import random_words
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import materialise

class S(NamedTuple):
    p: Any; t: Any; o: Any; replay: Any; inputs: Any; returns: Any; key: Any; n: Any; owed: Any

class EnsembleQ(Oracle):
    log_share: float = 0.5
    beta: float = 1.0
    lr: float = 3e-3
    gamma: float = 0.99
    tau: float = 0.02
    rate: float = 0.5
    off: float = 4000.
    offrate: float = 0.
    wd: float = 0.
    cql: float = 0.
    shrink: float = 0.
    prior: float = 0.
    out: float = 1.
    tb: float = 0.
    duel: float = 0.
    gap: float = 0.
    clip: float = 0.
    eps: float = 1e-8
    first: float = 1.
    explore_t: float = 0.
    shared: int = static(default=0)
    members: int = static(default=4)
    nstep: int = static(default=1)
    hidden: tuple = static(default=(32, 32))
    batch: int = static(default=64)
    norm: str = static(default="ln")
    def _init(self, spec, key):
        sizes = (spec.n_features, *self.hidden, spec.n_actions + 1)
        ks = jax.random.split(key, (len(sizes), 2))
        p = [(jax.random.normal(k[0], (o, i)) / i**.5, jax.random.normal(k[1], (o,)) * 0.5) for k, i, o in zip(ks, sizes, sizes[1:])]
        p[0] = (p[0][0] * self.first, p[0][1]* self.first)
        return p[:-1] + [(p[-1][0], 0 * p[-1][1])]
    def _apply(self, p, x):
        for w, b in p[:-1]:
            x = w @ x + b
            if self.norm == "ln": x = x - x.mean()
            if self.norm != "none": x = x * lax.rsqrt((x * x).mean() + 1e-5)
            x = jax.nn.relu(x)
        q = (p[-1][0] @ x + p[-1][1])
        return q[1:] * self.out + self.duel * q[0]
    def opt(self): return optax.adamw(self.lr, weight_decay=self.wd, eps=self.eps)
    def params(self, spec, key): return jax.vmap(lambda k: self._init(spec, k))(jax.random.split(key, self.members))
    def init(self, spec):
        p = self.params(spec, jax.random.key(0))
        return S(p, p, self.opt().init(p), Replay.empty(spec, 2**17), Inputs.blank(spec.n_features), Returns.blank(), jnp.zeros(2, "uint32"), jnp.int32(0), jnp.zeros(()))
    def add(self, s, steps, offline):
        return s._replace(replay=s.replay.add(steps, offline=offline), inputs=s.inputs.including(steps), returns=s.returns.including(steps, self.gamma))
    def absorb(self, spec, s, steps): return self.add(s, steps, True)
    def start(self, spec, s, key):
        a, b = jax.random.split(key); p = self.params(spec, a)
        return self.train(s._replace(p=p, t=p, key=jax.random.key_data(b), owed=jnp.maximum(self.off, self.offrate*s.replay.logged) * (s.replay.logged > 0)))
    def update(self, spec, s, steps):
        s = self.add(s, steps, False)
        return self.train(s._replace(owed=s.owed + self.rate * steps.valid.sum()))
    def train(self, s):
        n = s.owed.astype("int32")
        f = jax.vmap(jax.vmap(self._apply, (None, 0), 1), (0, None))
        def step(i, c):
            p, t, o = c
            b = s.replay.sample(random_words(threefry.fold_in(jax.random.wrap_key_data(s.key), i), (self.batch,)), self.log_share, self.nstep, self.gamma)
            x, y = materialise((s.inputs.scores(b.observation), s.inputs.scores(b.next_observation)))
            q2 = f(t, y)
            if self.shared == 1: v = (q2.mean(0) - self.tb * q2.std(0)).max(0)[None]
            elif self.shared == 2:
                a = (q2.mean(0) - self.tb * q2.std(0)).argmax(0)
                v = jnp.where(jnp.arange(q2.shape[1])[:, None] == a, q2, 0).sum(1)
            else: v = q2.max(1)
            v = jnp.where(self.clip > 0, v.clip(-self.clip, self.clip), v)
            tg = materialise(b.reward / s.returns.unit + b.discount * v)
            took = b.action == jnp.arange(q2.shape[1])[:, None]
            def loss(p):
                q = f(p, x)
                qa = jnp.where(took, q, 0).sum(1)
                l = ((qa - tg) ** 2).sum()
                l += self.cql * (q.mean(1) - qa).sum() + self.shrink * (q**2).mean(1).sum()
                l += self.gap * (q.max(1) - qa).sum()
                return l / self.batch
            u, o = self.opt().update(jax.grad(loss)(p), o, p)
            p = optax.apply_updates(p, u)
            return p, optax.incremental_update(p, t, self.tau), o
        p, t, o = lax.fori_loop(s.n, s.n + n, step, (s.p, s.t, s.o))
        return s._replace(p=p, t=t, o=o, n=s.n + n, owed=s.owed - n)
    def explore(self, spec, s, rule, key):
        t = jax.tree.map(lambda p, t: jnp.where(self.explore_t > 0, t, p), s.p, s.t)
        return self.policy(spec, s._replace(t=t), rule), s
    def bounds(self, spec, s, x):
        q = jax.vmap(self._apply, (0, None))(s.t, s.inputs.scores(x)) * s.returns.unit
        return Bounds.around(q.mean(0), self.beta * q.std(0))
