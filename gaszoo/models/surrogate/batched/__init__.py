"""The surrogate's rollout in batched torch, which stays on a GPU.

Each file mirrors a compiled one, with selections where that has branches, and tests hold the two
equal. Tensors are [B, n] in double precision.
"""
