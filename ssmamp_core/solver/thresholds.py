"""The statistical conventions that all methods and diagnostics share."""

Z_THRESHOLD = 5
"""The z-score from which an effect is significant. Its square is the threshold of a χ² test."""
LOG_BAYES_FACTOR = 3
"""The lead in log evidence that counts as strong: odds of 20 to 1 (Kass and Raftery, 1995)."""
SINGLE_PRECISION_RTOL = 1e-6
"""The relative error that single-precision data can have without any noise."""
MAX_SAMPLE_SIZE = 8192
"""The number of rows or entries that is enough to fit or test a model with a few parameters."""
