"""The score of a run's training episodes, and what is wrong with them."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from agog.checkpoint import Stateful
from agog.envs.episodes import EpisodeTracker, StartOrder, Window
from agog.envs.success import Episode, SuccessRule

PROMPT_WINDOW = 64  # episodes
OVERDUE = 10  # times the longest episode so far
MIN_PATIENCE = 256  # steps of one episode
FIRST_PATIENCE = 10_000  # before any episode has ended
NEEDS_TIME_LIMIT = (
    "Give the environment a time limit: a TimeLimit wrapper or, for a registered id, "
    "--env-kwargs '{\"max_episode_steps\": 1000}'"
)


class EpisodeStats(Stateful):
    """No episode is saved: the environment may have changed by the time a run is resumed.

    Args:
        rule: The rule of success.
        time_limit: The registered limit on an episode's steps, if there is one.

    Attributes:
        settled: The latest episodes in the order of starting, whose score is logged.
        ended: The latest to end. Their score is biased but prompt, and only times evaluations.
        episodes: How many have ended in the whole run.
        longest: The steps of the longest.
    """

    saved = ("episodes", "longest")

    def __init__(self, rule: SuccessRule, time_limit: int | None) -> None:
        self.rule, self.time_limit = rule, time_limit
        self.settled, self.ended = Window(rule), Window(rule, PROMPT_WINDOW)
        self.episodes = self.longest = 0
        self._said: set[str] = set()

    def news(self, tracker: EpisodeTracker) -> dict[str, Any]:
        """Take what a tracker has found, as a message that `count` reads in any process."""
        oldest = int(tracker.lengths.max())
        longest = max([self.longest, *(episode.length for episode in tracker.ended)])
        patience = max(OVERDUE * longest, MIN_PATIENCE) if longest else FIRST_PATIENCE
        stalled = oldest if self.time_limit is None and oldest > patience else 0
        if stalled:
            tracker.order = StartOrder()  # they would wait for ever
        news = {"ended": tracker.ended, "settled": tracker.settled, "stalled": stalled}
        tracker.ended, tracker.settled = [], []
        return news | {"rule": self.rule.state(), "keys": tracker.info_keys}

    def count(self, messages: Sequence[Mapping[str, Any]]) -> None:
        """Take in the news of every process."""
        for news in messages:
            ended = [Episode(*episode) for episode in news["ended"]]
            self.episodes += len(ended)
            self.longest = max([self.longest, *(episode.length for episode in ended)])
            self.ended.extend(ended)
            self.settled.extend(Episode(*episode) for episode in news["settled"])
        for name in self.rule.saved:  # the first process that knows something tells all
            known = [
                news["rule"][name] for news in messages if news["rule"][name] not in (None, "")
            ]
            setattr(self.rule, name, known[0] if known else getattr(self.rule, name))
        if stalled := max(news["stalled"] for news in messages):
            self.settled.episodes, self.ended.episodes = [], []
            self._say_once(
                "stall",
                f"an episode has run for {stalled:,} steps without ending, so there is no rate of "
                f"success. {NEEDS_TIME_LIMIT}",
            )
        if self.rule.chosen is not None and self.rule.name is None and self.settled.episodes:
            self.rule.check(keys := messages[0]["keys"])
            self._say_once(
                "flag",
                f"no episode has given {self.rule.chosen} yet. Its info holds: {keys or 'nothing'}",
            )

    @property
    def patience(self) -> int:
        """The steps after which an evaluation's episode counts as one that will not end."""
        lengths = [episode.length for episode in self.ended.episodes] or [self.longest]
        return self.time_limit + 1 if self.time_limit else max(4 * max(lengths), MIN_PATIENCE)

    def _say_once(self, subject: str, text: str) -> None:
        if subject not in self._said:
            self._said.add(subject)
            logging.getLogger("agog").warning(f"agog: {text}")
