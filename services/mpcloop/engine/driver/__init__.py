"""The loop that calls the kernels. numba compiles it once, for all problems.

Each lane of a `plan` holds one problem. The lanes go through the same sweeps, but each has its own
barrier, shift and step length, and one that has finished takes steps of length zero.
"""
