"""The rewards of 2017 and later, each a recipe of an encoder, a memory and a score."""

_RECIPES = {
    "rnd": "distillation:RND",
    "noveld": "distillation:NovelD",
    "icm": "prediction:ICM",
    "ride": "prediction:RIDE",
    "disagreement": "prediction:Disagreement",
    "e3b": "ellipse:E3B",
    "pseudo-counts": "pseudo_counts:PseudoCounts",
    "ngu": "pseudo_counts:NGU",
    "re3": "distances:RE3",
    "deir": "distances:DEIR",
    "etd": "distances:ETD",
    "lpm": "progress:LPM",
    "gamma-progress": "progress:GammaProgress",
}

REWARDS = {name: f"{__name__}.{recipe}" for name, recipe in _RECIPES.items()}
