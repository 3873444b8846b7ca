"""A user's module. The stored pickles name what is in it, so add to it and change nothing."""

import numpy as np

import gpunum as gn

calls = []


def formula(x, k):
    calls.append(1)
    return np.exp(x) * k + 1


def centred(x):
    return x - np.median(x)


@gn.fuse
def decorated(x, k):
    return formula(x, k)


@gn.fuse(fastmath=True, retrace=False)
def decorated_with_options(x, k):
    return formula(x, k)


class Model:
    def __init__(self, offset):
        self.offset = offset
        self.own = gn.fuse(formula, fastmath=True)

    @gn.fuse
    def method(self, x, k):
        return formula(x + self.offset, k)

    @gn.fuse(fastmath=True, retrace=False)
    def method_with_options(self, x, k):
        return formula(x + self.offset, k)

    def plain(self, x, k):
        return formula(x + self.offset, k)
