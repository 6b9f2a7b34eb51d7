"""Schedule a job shop. Its mask, from `action_masks()`, is found through the wrappers."""

import gymnasium as gym

import agog


def make_env():
    env = gym.make("agog.envs.job_shop:agog/JobShop-v0")  # an illegal action raises
    return gym.wrappers.FlattenObservation(gym.wrappers.FrameStackObservation(env, 2))


run = agog.train(make_env, steps=40_000, seed=0)
print(agog.evaluate(run.policy, make_env, episodes=20))  # the return is minus the makespan

env, over = make_env(), False
obs, info = env.reset()
while not over:
    job = run.policy(obs, action_mask=env.get_wrapper_attr("action_masks")())
    obs, _, over, _, info = env.step(job)
print("makespan:", info["makespan"])  # the optimum is 55
