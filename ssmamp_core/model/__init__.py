"""The measurement model: the prior of x, the matrix A, the noise and the output channel."""
