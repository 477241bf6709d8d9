"""The iteration (62) and its components. Start reading at `loop`.

A run and its state evolution share the loop and the linear steps. State evolution tracks only
covariances, so its vectors are None. A matvec is one matrix-vector product with A or Aᴴ.
"""
