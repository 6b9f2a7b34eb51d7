"""The theory's own rewards, from 1990 to 2006. Each has a form in tables and one in networks."""

REWARDS = {
    "prediction-error": "agog.rewards.classic.prediction_error:PredictionError",
    "learning-progress": "agog.rewards.classic.learning_progress:LearningProgress",
    "information-gain": "agog.rewards.classic.information_gain:InformationGain",
    "compression-progress": "agog.rewards.classic.compression_progress:CompressionProgress",
}
