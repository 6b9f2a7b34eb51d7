"""The theory's own rewards, from 1990 to 2006."""

REWARDS = {
    "prediction-error": "agog.rewards.classic.prediction_error:PredictionError",
    "learning-progress": "agog.rewards.classic.learning_progress:LearningProgress",
    "information-gain": "agog.rewards.classic.information_gain:InformationGain",
    "compression-progress": "agog.rewards.classic.compression_progress:CompressionProgress",
    "factorial": "agog.rewards.classic.factorial:Factorial",
}
