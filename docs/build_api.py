"""Write `api.md` from the docstrings of the public names: `python docs/build_api.py`."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import hybrid_jax as hj
from hybrid_jax.agents.numpy_agent import NumPyOracle
from hybrid_jax.core.wrappers import Forwarding

TOPICS = {
    "Experiments": "run simulate grid best_setting compare plot reproduce NumericalError",
    "Environments": "LinearBandit DisjointBandit FreshLinearBandit HardInstance TabularMDP "
    "LinearMDP MountainCar LogisticBandit LabelledBandit Sampled movielens_factors",
    "Vector observations": "StepEnvironment VectorSpec ClassicControl CombinationLock Demonstrator "
    "EnsembleQ BehaviorCloning VectorLog",
    "Oracles": "LinUCB KernelUCB LogisticUCB UCBVI LSVIUCB PosteriorSampling",
    "Baselines and feedback": "Uniform EpsilonGreedy ExploreThenCommit OfflineOnly QLearning "
    "HybridQ Batched Delayed",
    "Behaviors": "Boltzmann ProbabilityTable PoolMixture",
    "Analysis": "concentrability concentrability_bracket design_behavior",
    "Logs": "read_log example_log BanditLog EpisodicLog evaluate replay fit_model audit "
    "DataWarning",
    "Live learners": "Learner TabularLearner VectorLearner",
    "Protocols": "Oracle Wrapper Bounds Greedy Environment Behavior Spec LinearSpec TabularSpec "
    "Trajectory static derived check_conformance",
}
# Whatever the manual shows stays supported, and these are the package's own.
INTERNAL = (
    "plan estimate agent features_for has_intercept checked_horizon of reward limits "
    "possible_means offers pulled pulls contents shortcut"
)
UNCALLED = ("NumericalError", "DataWarning", "BanditLog", "EpisodicLog", "VectorLog")
HEADING = """# API reference

Every name is an attribute of `hybrid_jax`, which the manual imports as `hj`. Examples also use
`jax`, `jnp` and `np`. A class does not repeat the methods of the protocol that it implements. This
page is built from the docstrings by `python docs/build_api.py`.
"""


def page() -> str:
    parts = [HEADING, "| topic | names |\n|---|---|"]
    for topic, names in TOPICS.items():
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in names.split())
        parts[-1] += f"\n| {topic} | {links} |"
    for topic, names in TOPICS.items():
        parts.append(f"## {topic}")
        for name in names.split():
            parts += entry(name, getattr(hj, name))
    return "\n\n".join(part.strip() for part in parts) + "\n"


def entry(name: str, value: Callable[..., object]) -> Iterator[str]:
    yield f"### {name}"
    if not (inspect.isabstract(value) or name in UNCALLED):
        lines = textwrap.fill(call(f"hj.{name}", value), 100, subsequent_indent="    ")
        yield f"```py\n{lines}\n```"
    yield markdown(value.__doc__)
    has_members = inspect.isclass(value)
    for member in members(value) if has_members else ():
        method = getattr(value, member)
        yield f"#### `{call(f'{name}.{member}', method)}`\n\n{markdown(inspect.getdoc(method))}"


def members(kind: type) -> Iterator[str]:
    """Its methods and properties, less those that another class documents."""
    public = [base for base in kind.__mro__[1:] if base.__name__ in hj.__all__]
    public += [NumPyOracle] * issubclass(kind, NumPyOracle)  # what only the NumPy agent calls
    public += [Forwarding] * (issubclass(kind, Forwarding) and kind is not hj.Wrapper)
    own = [base for base in kind.__mro__ if base.__module__.startswith("hybrid_jax")]
    for name in dict.fromkeys(name for base in own for name in vars(base)):
        value = getattr(kind, name, None)
        is_hidden = name.startswith("_") or name in INTERNAL.split()
        is_inherited = is_hidden or any(hasattr(base, name) for base in public)
        if not is_inherited and (inspect.isroutine(value) or isinstance(value, property)):
            yield from [name] * bool(value.__doc__)


def call(name: str, value: Callable[..., object] | property) -> str:
    if isinstance(value, property):
        return name
    parameters = inspect.signature(value).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return re.sub("<.*?>|MISSING", "...", f"{name}{inspect.Signature(bare)}")


def markdown(docstring: str) -> str:
    """Google's sections as lists, and doctests as code."""
    blocks = []
    for block in inspect.cleandoc(docstring).split("\n\n"):
        title, _, body = block.partition("\n")
        if block.startswith(">>>"):
            block = f"```pycon\n{re.sub(r'(?m)^(>>>|[.]{3}).*', qualified, block)}\n```"
        elif title in ("Args:", "Attributes:", "Raises:"):
            items = re.sub(r"^(\S[^:]*):", r"- `\1`:", textwrap.dedent(body), flags=re.M)
            block = f"*{title}*\n\n{items}"
        elif title == "Returns:":
            block = f"*{title}* {textwrap.dedent(body)}"
        blocks.append(block if block.startswith("```") else re.sub(r"(?<=[VQπ])\*", r"\\*", block))
    return "\n\n".join(blocks)


def qualified(line: re.Match[str]) -> str:
    """A doctest runs inside its module, but a reader needs `hj.`."""
    return re.sub(rf"(?<![\w.])({'|'.join(hj.__all__)})\b(?![\"'=])", r"hj.\1", line[0])


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
