"""The agents, by name, and the driver that runs any of them."""

AGENTS = {
    "ppo": "agog.agents.ppo:PPO",
    "q-learning": "agog.agents.q_learning:QLearning",
    "planner": "agog.agents.planner:Planner",
}
