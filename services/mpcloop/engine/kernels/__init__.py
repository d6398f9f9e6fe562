"""The mathematics of one interior-point iteration, specialised to a problem and compiled.

Most of it concerns one node at a time. That part is stated in CasADi, and runs on as many nodes at
once as a vector has lanes. Only the Riccati recursion goes from node to node.
"""
