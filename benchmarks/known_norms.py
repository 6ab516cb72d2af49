"""Functions whose variation norm on the unit ball is known without jaxnn."""

import math

import jax.numpy as jnp
import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import factorial, poch


def random_atoms(k, seed):
    """A sum of ten atoms of P_k whose kinks cut the disc, and its sum of |a_i|."""
    random = np.random.default_rng(seed)
    angles, offsets, a = random.uniform(0, 7, 10), random.uniform(-1, 1, 10), random.normal(size=10)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    return lambda x: a @ jnp.maximum(directions @ x + offsets, 0) ** k, np.abs(a).sum()


def gaussian_norm(dimension, k, length, cells=800):
    """The norm of exp(-|x|^2 / (2 length^2)) in K1(P_k), for k >= 1 and a length of 0.3 or more.

    A radial f is the mean over directions w of one even g(w.x), and by symmetry has the norm of g
    on [-1, 1]. There the kinks must add up to the (k + 1)-th derivative of g. What is left to
    choose is which way each faces, and the atoms without a kink that make up a polynomial.
    """
    j = np.arange(80)
    series = np.zeros(160)
    series[::2] = (-0.5 / length**2) ** j / factorial(j) * poch(dimension / 2, j) / poch(0.5, j)
    g = np.polynomial.Polynomial(series)
    edges, x = np.linspace(-1, 1, cells + 1), np.linspace(-1, 1, k + 1)[:, None]
    knots, far = (edges[1:] + edges[:-1]) / 2, np.linspace(1, 2, 21)
    kinks = np.diff(g.deriv(k)(edges)) / math.factorial(k)
    polynomial = g(x[:, 0]) - np.maximum(x - knots, 0) ** k @ kinks
    turned, smooth = (x - knots) ** k, np.hstack([(far + x) ** k, (far - x) ** k])
    one = sparse.eye(cells)
    matrix = sparse.bmat([[one, -one, None], [None, turned, smooth]])
    both_signs = sparse.hstack([matrix, -matrix])
    return linprog(np.ones(both_signs.shape[1]), A_eq=both_signs, b_eq=np.r_[kinks, polynomial]).fun
