"""The agents, by name."""

AGENTS = {
    "ppo": "agog.agents.ppo.agent:PPO",
    "q-learning": "agog.agents.tabular.q_learning:QLearning",
    "planner": "agog.agents.tabular.planner:Planner",
    "through-model": "agog.agents.model_based.through_model:ThroughModel",
    "compressed-search": "agog.agents.evolution.compressed_search:CompressedSearch",
    "world-model": "agog.agents.model_based.world_model:WorldModel",
    "think": "agog.agents.model_based.think:Think",
}
