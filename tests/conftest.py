import os

# One BLAS thread, because tests run in parallel. Servers and kernels inherit the variable.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
