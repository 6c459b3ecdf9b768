"""Votes of similar recent tickets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classifier.features.featurizer import Vector
from classifier.features.neighbours import ALL_VOTES, KEPT, Neighbours
from classifier.features.vocabulary import Vocabulary
from classifier.native.selection import largest
from tests.tickets import dataset, tickets
from trainer.fitting.training import TrainingOptions, train

VOCABULARY = Vocabulary(np.zeros(0, np.uint32), np.zeros(0, np.float32), 1.0)


def vector(keys):
    return Vector(np.array(keys, np.uint32), np.ones(len(keys), np.float32))


def votes(neighbours, keys):
    scores = np.zeros((1, 3), np.float32)
    neighbours.vote(np.array([0, len(keys)]), *vector(keys), scores)
    return scores[0]


def test_the_nearer_example_has_more_of_the_votes_and_an_unrelated_one_has_none():
    neighbours = Neighbours(VOCABULARY)
    for column, keys in enumerate([[1, 2, 3, 4], [1, 2, 7, 8], [5, 6]]):
        neighbours.add(vector(keys), column)
    near, far, unrelated = votes(neighbours, [1, 2, 3, 4])
    assert near + far == pytest.approx(ALL_VOTES, abs=0.05)
    assert near == pytest.approx(4 * far, rel=0.01) and unrelated == 0
    assert not votes(neighbours, []).any()


def test_a_ticket_votes_only_for_its_latest_label():
    neighbours = Neighbours(VOCABULARY)
    neighbours.add(vector([1, 2]), 0, ticket=7)
    neighbours.add(vector([1, 2]), 1, ticket=7)
    assert votes(neighbours, [1, 2]).nonzero()[0].tolist() == [1]


@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), count=st.sampled_from([5, KEPT, 2 * KEPT + 7]))
def test_stored_neighbours_give_the_same_votes_and_old_ones_give_none(seed, count):
    random, neighbours = np.random.default_rng(seed), Neighbours(VOCABULARY)

    def keys():  # with many that share a bucket of the index
        return random.choice(300, random.integers(1, 80), replace=False) << 12

    neighbours.add(vector([1]), 2)
    for _ in range(count):
        neighbours.add(vector(keys()), random.integers(2))
    again = Neighbours.from_arrays(VOCABULARY, 3, neighbours.to_arrays())
    for asked in (keys() for _ in range(10)):
        assert votes(again, asked).tolist() == votes(neighbours, asked).tolist()
    assert votes(neighbours, [1]).any() == (count < KEPT)


def test_stored_neighbours_with_a_label_that_the_model_lacks_are_refused():
    neighbours = Neighbours(VOCABULARY)
    neighbours.add(vector([1]), 2)
    with pytest.raises(ValueError, match="neighbours"):
        Neighbours.from_arrays(VOCABULARY, 2, neighbours.to_arrays())


@settings(max_examples=100, deadline=None, derandomize=True)
@given(sizes=st.lists(st.integers(0, 40), max_size=60), most=st.integers(1, 20))
def test_the_largest_sizes_are_those_that_a_sort_finds(sizes, most):
    chosen = largest(np.array(sizes, np.float32), most).tolist()
    by_size = sorted((i for i, size in enumerate(sizes) if size), key=lambda i: -sizes[i])
    assert chosen == sorted(by_size[:most])


@pytest.mark.parametrize(("kind", "has_votes"), [("adaptive", True), ("river-lr", False)])
def test_only_an_adaptive_model_gets_votes(kind, has_votes):
    options = TrainingOptions(("title", "body"), kind=kind, budget=1)
    model = train(dataset(tickets(200)), options).model
    assert bool(model.heads["queue"].neighbours) == has_votes
    assert model.manifest.fields[0].algorithm.endswith("+ votes") == has_votes
