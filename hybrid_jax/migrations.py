"""Everything that knows how earlier versions stored learners and resume folders.

A state is stored as arrays named by their key paths. In a resume folder they lead with an axis of
trials.
"""

import re
import zipfile
from collections.abc import Mapping

import numpy as np

from hybrid_jax.core.components import Component
from hybrid_jax.core.records import Json
from hybrid_jax.maths.arrays import Tree

Arrays = dict[str, np.ndarray]

#: Settings that came after files were first stored, with the value that such a file means.
LATER_SETTINGS: dict[str, dict[str, Json]] = {
    "LinUCB": {"reward_range": None, "half_life": None, "select_features": False},
    "LSVIUCB": {"confidence": 0.95, "discount": 0.99, "buffer_size": 100_000},
    "LogisticUCB": {"max_bias": None, "half_life": None, "select_features": False},
    "PosteriorSampling": {"reward_range": None, "model": None, "spread": 1.0},
}
#: From paths in learners up to format 3, and folders up to format 3, to today's. In order.
RENAMED = [
    (r"frame\.gain$", "frame.inverse_std"),
    (r"frame\.slack$", "frame.tolerance"),
    (r"\blog\.frame\.", "log.coordinates."),
    (r"\bframe\.", "standardiser."),
    (r"\blog\.whole$", "log.sums"),
    (r"\bmoves$", "transitions"),
]
KERNEL = [
    (r"regression\.pooled\.", "pooled.regression."),
    (r"regression\.", ""),
    (r"(basis\.|sample\.|built_from)", r"pooled.\1"),
    (r"log\.coordinates\.", "log.coordinates.0."),
]
LOGISTIC = [
    (r"pooled\.standardiser\.", "pooled.anchor.standardiser."),
    (r"pooled\.recent\.", "pooled.sample."),
    (r"has_stray_reward", "pooled.has_stray_reward"),
]
WEIGHTED = [(r"(log\.|log_rows|online_rows|reviewed|due|trust)", r"weights.\1")]


def with_later_settings(saved: Json) -> Json:
    """Components as they were described, with the settings that came later."""
    if isinstance(saved, list):
        return list(map(with_later_settings, saved))
    if not isinstance(saved, dict):
        return saved
    later = LATER_SETTINGS.get(str(saved.get("type")), {})
    return later | {name: with_later_settings(part) for name, part in saved.items()}


def state(old: Mapping[str, np.ndarray], blank: Mapping[str, np.ndarray]) -> Arrays:
    """The arrays of an older state under today's paths. `blank` is today's, with no data."""
    if old.keys() == blank.keys():
        return dict(old)
    new = dict(old)
    for pattern, replacement in RENAMED:
        new = {_renamed(path, pattern, replacement, blank): part for path, part in new.items()}
    for root in _roots(blank, "pooled.built_from"):
        new = _kernel(_moved(new, root, KERNEL), root)
    for root in _roots(blank, "pooled.has_stray_reward"):
        new = _logistic(_moved(new, root, LOGISTIC), root, blank)
    for root in _roots(blank, "weights.due"):
        new = _weighted(_moved(new, root, WEIGHTED), root, blank)
    for root in _roots(blank, "sample.weights"):
        new[f"{root}sample.weights"] = np.ones_like(blank[f"{root}sample.weights"])
        del new[f"{root}sample.is_logged"]
    return {path: part for path, part in new.items() if not path.endswith(".looseness")}


def by_position(leaves: list[np.ndarray], blank: Mapping[str, np.ndarray]) -> Arrays:
    """A folder with no paths is older than the memos, which may start empty at any time."""
    memos = {path: part for path, part in blank.items() if ".memo." in path}
    paths = [path for path in blank if path not in memos]
    return dict(zip(paths, leaves, strict=True)) | memos if len(paths) == len(leaves) else {}


def folder_sizes(saved: Json) -> dict[str, tuple[int, ...]]:
    """A folder before format 3 has one environment, and bare numbers for its blocks."""
    return {name: tuple(np.ravel(sizes).tolist()) for name, sizes in saved.items()}


def run_settings(manifest: Json, oracles: tuple[Tree, ...], has_dtype: bool) -> dict[str, Json]:
    """What a call leaves open, as it was decided when a folder of format 1 was begun."""
    saved, changes = manifest["settings"], dict[str, Json]()
    if manifest["format_version"] == 1:
        if not has_dtype and saved["dtype"] == "float32":
            changes["dtype"] = saved["dtype"]
        if len(saved["oracles"]) == len(oracles):
            changes["oracles"] = tuple(map(_with_fixed_ridge, oracles, saved["oracles"]))
    return changes


def learner_settings(saved: Json) -> Json:
    kind = {"tabular": "episodic"}.get(saved["kind"], str(saved["kind"]))
    if saved["version"] < 4:
        # Every learner had a seed, by default 0, which shows in the generator's increment.
        is_default = saved["random"]["state"]["inc"] == np.random.PCG64(0).state["state"]["inc"]
        saved = {"journal": {"counts": {}, "entries": []}} | saved
        saved |= {"holds_rows": False, "n_ids": 0, "snapshots": []}
        saved["random"] = None if is_default else saved["random"]
    return saved | {"kind": kind, "oracle": with_later_settings(saved["oracle"])}


def learner_oracle(saved: Json, oracle: Tree) -> Tree:
    """The oracle that a user passed in for this file."""
    return _with_fixed_ridge(oracle, saved["oracle"]) if saved["version"] < 3 else oracle


def learner(saved: Json, old: Arrays, blank: Mapping[str, np.ndarray]) -> Arrays:
    """The arrays of a saved learner in an older format."""
    if saved["version"] == 1:
        old = _learner_1(saved, old, blank)
    old.pop("agent.since_refit", None)
    if saved["version"] < 3:
        history = {path: part for path, part in blank.items() if path.startswith("history.")}
        if "reward_range" in old:  # the rewards were taken to span (0, 1), and episodes to end
            fixed = {"follows": False, "has_ended": True, "extremes": old["reward_range"]}
            history |= {f"history.{name}": np.array(part) for name, part in fixed.items()}
        old |= history
    if not saved["journal"]["entries"]:
        old |= {path: part for path, part in blank.items() if path.startswith("journal.")}
    return state(old | {"ids": blank["ids"]}, blank)


def journal(saved: Json, arrays: Arrays, archive: zipfile.ZipFile) -> Json:
    """Copies of a file that names no writers know each other by its contents."""
    origin = "-".join(f"{member.CRC:x}" for member in archive.infolist())
    return saved | {"counts": saved["counts"] or {origin: int(arrays["rows"])}}


def _with_fixed_ridge(value: Tree, saved: Json) -> Tree:
    """Learners before format 3, and folders of format 1, had ridge=1 by default, and keep it.

    >>> import hybrid_jax as hj
    >>> _with_fixed_ridge(hj.LinUCB(), {"type": "LinUCB", "beta": None, "ridge": 1.0})
    LinUCB(ridge=1)
    """
    if not isinstance(value, Component) or not isinstance(saved, dict):
        return value
    own = value._arguments()
    changes = {name: _with_fixed_ridge(part, saved.get(name)) for name, part in own.items()}
    if own.get("ridge", 0) is None and saved.get("ridge") == 1:
        changes["ridge"] = 1.0
    changes = {name: new for name, new in changes.items() if new is not own[name]}
    return value.replace(**changes) if changes else value


def _learner_1(saved: Json, old: Arrays, blank: Mapping[str, np.ndarray]) -> Arrays:
    """Format 1 had shorter names, and its tables were over [..., states, actions]."""
    is_tabular, new = saved["kind"] == "episodic", dict(blank)
    for path in (path for path in blank if path.startswith("agent.")):
        parts = (x for x in path.split(".")[1:] if x not in ("state", "moments", "rewards"))
        found = old[".".join(parts).replace("transitions", "moves")]
        new[path] = found.mT.reshape(*found.shape[:-2], -1) if is_tabular else found
    if not is_tabular:
        return new | {"rows": new["agent.state.pooled.rows"]}
    new["rows"] = new["agent.state.pooled.visits"].sum(dtype=np.int64)
    if old["has_drawn"]:
        new |= {"plan.is_held": np.array(True), "plan.scores": old["drawn"]}
    return new | {"reward_range": old["reward_range"]}


def _kernel(new: Arrays, root: str) -> Arrays:
    """It counted its rows up to one more than its sample holds."""
    del new[f"{root}rivalry"]
    rows, sampled = new.pop(f"{root}rows"), new[f"{root}pooled.sample.filled"]
    new[f"{root}pooled.unsampled"] = np.where(rows > sampled, sampled, 0).astype(rows.dtype)
    if f"{root}log.sums" in new:
        new[f"{root}log.coordinates.1"] = new[f"{root}pooled.built_from"]
        # The sample holds rows of the log, which a new basis would count as online ones.
        new[f"{root}pooled.unsampled"] = np.maximum(new[f"{root}pooled.unsampled"], sampled)
    return new


def _logistic(new: Arrays, root: str, blank: Mapping[str, np.ndarray]) -> Arrays:
    """It had no base, which is a base of 0."""
    own = f"{root}pooled."
    for path in (path for path in blank if path.startswith(f"{own}anchor.standardiser.")):
        new[path] = np.concatenate([new[path], blank[path][..., -1:]], axis=-1)
    del new[f"{own}totals"]
    new[f"{own}anchor.theta"] = new[f"{own}ridge.theta"].copy()
    return new | {own + name: blank[own + name] for name in ("penalty", "anchor.growth")}


def _weighted(new: Arrays, root: str, blank: Mapping[str, np.ndarray]) -> Arrays:
    """The log counted as sums of its own, and now counts as a fraction of its whole."""
    own = f"{root}weights."
    trust = new.pop(f"{own}trust")
    if (counted := new.pop(f"{own}log.counted", None)) is not None:
        new[f"{own}log.trust"] = trust[..., None] * blank[f"{own}log.trust"]
        more = trust[..., None, None, None] * new[f"{own}log.sums"] - counted
        sums = next(x for x in new if x.startswith(f"{root}pooled.") and x.endswith(".settled"))
        prefix = sums.removesuffix("ridge.moments.settled")
        if f"{prefix}standardiser.origin" in new:
            more = _restated(more, new, own, prefix)
        new[sums] = new[sums] + more
    return new | {f"{own}{name}": blank[f"{own}{name}"] for name in ("decisions", "due")}


def _restated(sums: np.ndarray, new: Arrays, weights: str, fit: str) -> np.ndarray:
    """Sums in the log's standard scores, in those of the fit."""
    log = next(x for x in new if x.startswith(weights) and x.endswith("origin"))[: -len("origin")]
    own = f"{fit}standardiser."
    was, now = new[f"{log}inverse_std"], new[f"{own}inverse_std"]
    change = np.zeros((*was.shape[:-1], *sums.shape[-2:]), sums.dtype)
    places = np.arange(1, sums.shape[-1])
    change[..., 0, 0], change[..., places, places] = 1, now / (was + (was == 0))
    change[..., 1:, 0] = (new[f"{log}origin"] - new[f"{own}origin"]) * now
    return change[..., None, :, :] @ sums @ change[..., None, :, :].mT


def _renamed(path: str, pattern: str, replacement: str, blank: Mapping[str, object]) -> str:
    """An oracle of the user's own may have such a name too, and keeps it."""
    return path if path in blank else re.sub(pattern, replacement, path)


def _roots(blank: Mapping[str, object], suffix: str) -> list[str]:
    """Where in a state, among any wrappers, an oracle of some kind is."""
    return [path.removesuffix(suffix) for path in blank if path.endswith(suffix)]


def _moved(arrays: Arrays, root: str, rules: list[tuple[str, str]]) -> Arrays:
    for pattern, replacement in rules:
        rule = re.compile(f"(?<=^{re.escape(root)}){pattern}")
        arrays = {rule.sub(replacement, path, count=1): part for path, part in arrays.items()}
    return arrays
