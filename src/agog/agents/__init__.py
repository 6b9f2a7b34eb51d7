"""The agents, by name, and the driver that runs any of them."""

AGENTS = {
    "ppo": "agog.agents.ppo:PPO",
    "q-learning": "agog.agents.q_learning:QLearning",
    "planner": "agog.agents.planner:Planner",
    "through-model": "agog.agents.through_model:ThroughModel",
    "compressed-search": "agog.agents.compressed_search:CompressedSearch",
    "world-model": "agog.agents.world_model:WorldModel",
    "think": "agog.agents.think:Think",
}
