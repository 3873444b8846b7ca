"""Stored explanations name this module."""

from gpunum._compile.explain import Explanation

__all__ = ["Explanation"]
