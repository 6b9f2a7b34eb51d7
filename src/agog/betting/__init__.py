"""The betting learner (Schmidhuber, 1997 and 2002)."""

from agog.betting.learner import Learner

__all__ = ["Learner"]
