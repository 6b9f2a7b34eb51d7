"""The rewards, by name. Each is imported when it is first asked for."""

from agog.rewards import classic, modern

REWARDS = {
    "wonder": "agog.rewards.wonder.reward:Wonder",
    "none": "agog.rewards.controls:Nothing",
    "first-visit": "agog.rewards.controls:FirstVisit",
    "betting": "agog.rewards.betting:Betting",
    **classic.REWARDS,
    **modern.REWARDS,
}
