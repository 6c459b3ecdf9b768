"""Models with an encoder, served by real workers."""

import pytest

from tests.tickets import tickets
from tests.vectors import opened, trained_with


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "cnn", "lstm", "cnn-gru"])
def test_two_workers_learn_from_stored_vectors_and_agree(deployment, name, tmp_path):
    model = trained_with(opened(name), count=120)
    path = deployment.save(model)
    first = deployment.start(path).ready()
    legal, probes = tickets(8, seed=2, queues=["legal"]), tickets(30, 3, ["legal", "bug"])
    deployment.predict(legal)
    deployment.feedback(*({"id": row["id"], "labels": {"queue": "legal"}} for row in legal))
    version = deployment.settle()

    examples = deployment.examples()
    assert len(examples) == len(legal)
    assert all(e.vectors and e.vectors == model.to_store(model.text(e.text)) for e in examples)

    answers = deployment.predict(probes)
    assert [answer["fields"]["queue"]["label"] for answer in answers] == [
        r["queue"] for r in probes
    ]
    first.stop()
    assert deployment.start(path, cache_dir=tmp_path / "empty").ready().version == version
    assert [p["fields"] for p in deployment.predict(probes)] == [a["fields"] for a in answers]
