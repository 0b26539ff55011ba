from .behaviors.boltzmann import Boltzmann as Boltzmann
from .behaviors.table import ProbabilityTable as ProbabilityTable
from .components import static as static
from .environments.disjoint import DisjointBandit as DisjointBandit
from .environments.fresh import FreshLinearBandit as FreshLinearBandit
from .environments.hard import HardInstance as HardInstance
from .environments.linear import LinearBandit as LinearBandit
from .environments.tabular import TabularMDP as TabularMDP
from .logs.read import read_log as read_log
from .oracles.linucb import LinUCB as LinUCB
from .oracles.posterior import PosteriorSampling as PosteriorSampling
from .oracles.ucbvi import UCBVI as UCBVI
from .protocols import Behavior as Behavior
from .protocols import Environment as Environment
from .protocols import Oracle as Oracle
from .protocols import Trajectory as Trajectory
from .runner.run import run as run
from .runner.tasks import NumericalError as NumericalError
from .specs import LinearSpec as LinearSpec
from .specs import Spec as Spec
from .specs import TabularSpec as TabularSpec

__version__: str
