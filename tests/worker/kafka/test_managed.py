"""A broker with a hosted service's limits and Amazon MSK's sign-in."""

import base64
import logging
import shutil
import subprocess
from pathlib import Path

import pytest

from schemas.errors import UserError
from schemas.settings import Topics
from schemas.settings.security import Security
from streamlabel.brokers import free_port
from streamlabel.brokers.java import fetch_jars
from tests.deployment import Deployment
from tests.kafka import apache_kafka, eventually, unique_settings
from tests.optional import dummy_aws_environment, lacking, required_module
from tests.tickets import tickets
from tests.worker.kafka.traffic import numbered, numbers, read_all, write
from worker.kafka.credentials import Credentials
from worker.kafka.topics import prepare_topics, shortfalls

pytestmark = pytest.mark.slow
_LOGIN = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required {};"


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    classes, port = tmp_path_factory.mktemp("plugins"), free_port()
    properties = {
        "create.topic.policy.class.name": "HostedPolicy",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
        "IAM:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.iam.oauthbearer.sasl.server.callback.handler.class": "IamValidator",
        "listener.name.iam.oauthbearer.sasl.jaas.config": _LOGIN.format(
            'unsecuredLoginStringClaim_sub="broker"'
        ),
    }
    kafka = apache_kafka(properties=properties, listeners={"IAM": port}, plugins=[classes])
    if not shutil.which("javac"):
        lacking("javac")
    sources = Path(__file__).with_name("plugins").glob("*.java")
    class_path = ":".join(map(str, fetch_jars()))
    subprocess.run(["javac", "-proc:none", "-cp", class_path, "-d", classes, *sources], check=True)
    with kafka:
        kafka.iam_address = f"127.0.0.1:{port}"
        yield kafka


@pytest.fixture
def settings(hosted, tmp_path):
    return unique_settings(hosted.address, tmp_path / "cache")


@pytest.fixture
def aws(monkeypatch, tmp_path):
    required_module("aws_msk_iam_sasl_signer")
    dummy_aws_environment(monkeypatch, tmp_path)


def prefixed(settings, prefix):
    names = settings.topics.model_dump(exclude={"partitions", "manage"})
    topics = Topics(**{role: f"{prefix}-{name}" for role, name in names.items()})
    return settings.model_copy(update={"topics": topics})


def test_topics_get_the_most_that_the_cluster_allows(cluster, settings, caplog):
    with caplog.at_level(logging.WARNING, "streamlabel"):
        limits = prepare_topics(cluster, settings)
    assert limits.journal_bytes == limits.dead_letter_bytes == 8 * 2**20
    journal = cluster.topic_config(settings.topics.journal)
    assert journal["cleanup.policy"] == "compact"
    assert cluster.topic_config(settings.topics.documents)["retention.ms"] == "2592000000"
    assert "refused max.compaction.lag.ms" in caplog.text
    assert "erased" in caplog.text
    assert not shortfalls(cluster, settings, settings.topics.predictions)


def test_the_clusters_defaults_are_the_last_resort(cluster, settings):
    settings = prefixed(settings, "small")
    assert prepare_topics(cluster, settings).journal_bytes == 1_048_588
    costs = " ".join(shortfalls(cluster, settings, settings.topics.documents))
    assert "7 days" in costs
    assert "1,048,588 bytes" in costs


def test_a_journal_that_could_expire_is_never_made(cluster, settings):
    settings = prefixed(settings, "uncompacted")
    with pytest.raises(UserError, match="topics cannot be compacted"):
        prepare_topics(cluster, settings)
    assert cluster.starts(settings.topics.journal) == {}


def test_a_worker_labels_and_learns_there(settings, tmp_path, model):
    with Deployment(settings, tmp_path) as deployment:
        worker = deployment.start(model).ready()
        [ticket] = tickets(1)
        [prediction] = deployment.predict([ticket])
        deployment.feedback(
            {"id": ticket["id"], "labels": dict.fromkeys(prediction["fields"], "x")}
        )
        eventually(deployment.examples)
        assert "refused max.message.bytes" in worker.log()
        assert "max.compaction.lag.ms" in deployment.run("check", check=False).stdout


def test_iam_sign_in(aws, hosted, open_cluster, topic, monkeypatch):
    security = Security(mechanism="AWS_MSK_IAM", aws_region="eu-west-1", tls=False)
    cluster = open_cluster(brokers=hosted.iam_address, security=security)
    write(cluster, numbered(topic, 3))
    assert numbers(read_all(cluster, topic)) == [0, 1, 2]

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "another")
    with pytest.raises(UserError, match="authentication failed"):
        open_cluster(brokers=hosted.iam_address, security=security)


@pytest.mark.parametrize("kind", ["kafka", "kafka-serverless"])
def test_the_region_is_read_from_the_brokers_names(aws, kind):
    brokers = f"b-1.example.c2.{kind}.eu-west-1.amazonaws.com:9098"  # only parsed
    token, _ = Credentials(Security(mechanism="AWS_MSK_IAM"), brokers).token()
    assert b"%2Feu-west-1%2Fkafka-cluster%2F" in base64.urlsafe_b64decode(token + "==")


def test_a_missing_region_or_key_is_named(aws, monkeypatch):
    with pytest.raises(UserError, match="aws_region"):
        Credentials(Security(mechanism="AWS_MSK_IAM"), "127.0.0.1:9098").token()
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(UserError, match="no AWS credentials"):
        Credentials(Security(mechanism="AWS_MSK_IAM", aws_region="eu-west-1")).token()
