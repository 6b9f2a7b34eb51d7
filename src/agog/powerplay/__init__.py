"""Program search (OOPS), and PowerPlay with its domains."""

from agog.powerplay.classifier import Classifier
from agog.powerplay.domain import Clock, Domain
from agog.powerplay.examples import parse_tasks
from agog.powerplay.goals import Goals
from agog.powerplay.loop import PowerPlay
from agog.powerplay.oops import Solver
from agog.powerplay.programs import Programs

__all__ = [
    "Classifier",
    "Clock",
    "Domain",
    "Goals",
    "PowerPlay",
    "Programs",
    "Solver",
    "parse_tasks",
]
