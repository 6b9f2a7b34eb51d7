"""Plays a MiniGrid policy without agog or PyTorch: python play_onnx.py policy.onnx ENV_ID

Make the file with `agog export RUN --out policy.onnx`, with or without `--sample`.
"""

import sys

import gymnasium as gym
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
env, rng = gym.make(f"minigrid:{sys.argv[2]}"), np.random.default_rng(0)
shapes = {port.name: (1, *port.shape[1:]) for port in session.get_inputs()}

for seed in range(3):
    obs, _ = env.reset(seed=seed)
    state = np.zeros(shapes["policy_state"], np.float32)  # zeros begin an episode
    actions, over = [], False
    while not over:
        given = {"image": obs["image"][None], "direction": np.int64([obs["direction"]])}
        if "noise" in shapes:
            given["noise"] = rng.standard_normal(shapes["noise"], np.float32)
        action, state = session.run(None, {**given, "policy_state": state})
        obs, reward, terminated, truncated, _ = env.step(action[0])
        actions.append(int(action[0]))
        over = terminated or truncated
    print(f"reward {reward:.2f}, actions {actions}")
