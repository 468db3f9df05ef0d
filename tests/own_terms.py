"""Terms that a user might write, of which convexfit knows only the cvxpy form."""

import cvxpy as cp
import numpy as np

import convexfit as cf


class Insensitive(cf.Term):
    width: float

    def expression(self, v, w):
        return w @ cp.pos(cp.abs(v) - self.width)


class Expectile(cf.Term):
    tau: float

    def expression(self, v, w):
        return w @ (self.tau * cp.pos(v) ** 2 + (1 - self.tau) * cp.neg(v) ** 2)


class LogCosh(cf.Term):
    def expression(self, v, w):
        return w @ (cp.logistic(2 * v) - v - np.log(2))


class PositivePart(cf.Term):
    def expression(self, v, w):
        return w @ cp.pos(v)


class LogOnePlusExp(cf.Term):
    def expression(self, v, w):
        return w @ cp.logistic(v)


class TiltedNorm(cf.Term):
    tilt: float

    def expression(self, v, w):
        return w @ cp.abs(v) - self.tilt * (w @ v)


class NegativeEntropy(cf.Term):
    def expression(self, v, w):
        return -(w @ cp.entr(v))
