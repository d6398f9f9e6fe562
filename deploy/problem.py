"""The problem that the deployments serve. Put your own in its place."""

from mpcloop.examples.linear import problem

__all__ = ["problem"]
