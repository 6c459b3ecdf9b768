"""Generated tickets with labels such as `Money::billing`. Many show only the parent."""

import copy
import functools
import random

from tests.tickets import FILLER, WORDS, dataset
from trainer.fitting.training import TrainingOptions, train

PATHS = ("Money::billing", "Money::shipping", "Software::login", "Software::bug")


def path_tickets(count, seed=0, paths=PATHS, vague=0.5, lost=0.15):
    """A `vague` ticket has the words of its siblings too, and a `lost` one those of every label."""
    rng, made = random.Random(seed), []
    for number in range(count):
        path, chance = rng.choice(paths), rng.random()
        above = "" if chance < lost else path.rpartition("::")[0] if chance < lost + vague else path
        sources = [other.rpartition("::")[2] for other in paths if other.startswith(above)]
        words = [word for name in sources for word in rng.choices(WORDS[name].split(), k=3)]
        body = " ".join(words + rng.choices(FILLER.split(), k=4))
        made.append({"id": f"P{seed}-{number}", "title": "help", "body": body, "queue": path})
    return made


@functools.cache
def _trained(paths, kind):
    data = dataset(path_tickets(900, paths=paths))
    return train(data, TrainingOptions(["title", "body"], kind=kind, budget=1)).model


def path_model(paths=PATHS, kind="adaptive"):
    return copy.deepcopy(_trained(paths, kind))
