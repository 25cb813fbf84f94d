"""Toy models and distances for the tests of the algorithm."""

import numpy as np

from utils.decoding.toys import ToyModel


def random_toy(seed, vocab_size=3, order=2, context=1_000_000):
    """A model whose prediction is a fixed random function of the last `order` tokens."""
    table = np.random.default_rng(seed).dirichlet(np.ones(vocab_size), size=(vocab_size,) * order)
    return ToyModel(lambda text: table[tuple(token % vocab_size for token in ([0] * order + text)[-order:])], context)


def total_variation(a, b):
    """The share of probability that would have to move to turn one distribution into the other."""
    return sum(abs(a.get(key, 0) - b.get(key, 0)) for key in {*a, *b}) / 2
