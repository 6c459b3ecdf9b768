"""Members and elections: the same on both clients."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas.errors import UserError
from tests.kafka import CLIENTS, eventually
from tests.worker.kafka.traffic import (
    answers,
    delete_before,
    no_gap,
    numbered,
    numbers,
    read_all,
    take,
    write,
    write_transactions,
)
from worker.kafka.interface import Gap, Message, Unavailable

either_delivery = pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])

SLEEPER = """
import os, signal, sys, time
from schemas.settings import Settings
from tests.worker.kafka.traffic import answers, no_gap, take
from worker.kafka import connect

brokers, client, group, topic, output = sys.argv[1:]
settings = Settings(brokers=brokers, client=client, delivery="exactly-once", session_timeout=1.5)
member = connect(settings).member(group, topic, no_gap)
member.publish_and_commit(answers(take(member, 1, limit=1), output))
records = take(member, 5, limit=5)
print("polled", flush=True)
os.kill(os.getpid(), signal.SIGSTOP)
time.sleep(1)  # for the library to learn that it is out of the group
member.publish_and_commit(answers(records, output))
while not member.lag() or records:
    records = member.poll(100, 0.3)
    member.publish_and_commit(answers(records, output))
member.close()
"""


@pytest.fixture
def join(open_cluster, settings, topic, keep):
    def join(on_gap=no_gap, **changes):
        cluster = open_cluster(**{"session_timeout": 3} | changes)
        return keep(cluster.member(settings.group, topic, on_gap))

    return join


@pytest.fixture
def done(cluster, settings, topic):
    return lambda: cluster.committed(settings.group, topic) == cluster.ends(topic)


def work(output, *members, limit=100):
    for member in members:
        member.publish_and_commit(answers(member.poll(limit, 0.02), output))


def test_a_commit_that_comes_too_soon_is_made_later(cluster, settings, topic, output, done):
    def answer(count):
        write(cluster, numbered(topic, count))
        assert member.publish_and_commit(answers(take(member, count), output))

    member = cluster.member(settings.group, topic, no_gap, commit_seconds=3)
    answer(6)
    assert done()
    answer(3)
    assert len(read_all(cluster, output)) == 9
    assert not done()
    assert not member.poll(10, 60)  # it ends in time for the commit
    member.publish_and_commit([])
    assert done()

    answer(3)
    write(cluster, numbered(topic, 2))
    take(member, 2)
    member.close()
    assert sum(cluster.committed(settings.group, topic).values()) == 12


@either_delivery
def test_a_member_resumes_after_what_was_committed(cluster, topic, output, join, delivery):
    write(cluster, numbered(topic, 30))
    first = join(delivery=delivery)
    answered = take(first, 10, limit=5)
    first.publish_and_commit(answers(answered, output))
    take(first, 1)
    first.close()
    rest = take(join(delivery=delivery), 30 - len(answered))
    assert numbers(answered + rest) == list(range(30))
    assert numbers(read_all(cluster, output)) == numbers(answered)


@either_delivery
def test_commits_reach_past_markers(topic, output, settings, join, done, delivery):
    member = join(delivery=delivery)
    write_transactions(settings, topic, ([1], "commit"), ([2], "abort"))
    member.publish_and_commit(answers(take(member, 1), output))
    eventually(lambda: work(output, member) or done())
    assert member.lag() == {0: 0, 1: 0, 2: 0}


@either_delivery
def test_nothing_is_committed_if_a_write_is_refused(
    cluster, topic, output, settings, join, delivery
):
    write(cluster, numbered(topic, 3))
    member = join(delivery=delivery)
    messages = [*answers(take(member, 3), output), Message(output, b"k", bytes(2**21))]
    with pytest.raises(UserError, match="too large"):
        member.publish_and_commit(messages)
    with pytest.raises(Unavailable):
        member.publish_and_commit([])
    assert cluster.committed(settings.group, topic) == {}
    if delivery == "exactly-once":
        assert read_all(cluster, output) == []


@either_delivery
def test_a_poll_taken_ahead_stays_uncommitted(cluster, topic, output, settings, join, delivery):
    write(cluster, numbered(topic, 30, partition=0))
    member = join(delivery=delivery)
    answered, ahead = take(member, 5, limit=1), eventually(lambda: member.poll(1, 0.05))
    assert member.publish_and_commit(answers(answered, output), ahead=True)
    assert cluster.committed(settings.group, topic)[0] == 5
    assert member.publish_and_commit(answers(ahead, output))
    assert cluster.committed(settings.group, topic)[0] == 6


def test_lag_counts_what_is_not_yet_polled(cluster, topic, join):
    write(cluster, numbered(topic, 10, partition=2))
    member = join()
    take(member, 3, limit=1)
    assert member.lag() == {0: 0, 1: 0, 2: 7}


@pytest.mark.parametrize("committed", [None, 2])
def test_a_gap_is_reported_unless_the_group_is_new(cluster, topic, settings, join, committed):
    write(cluster, numbered(topic, 10, partition=0))
    delete_before(settings, topic, 0, 6)
    cluster.commit(settings.group, topic, {0: committed} if committed else {})
    gaps = []
    member = join(gaps.append)
    assert numbers(take(member, 4)) == [6, 7, 8, 9]
    assert gaps == ([Gap(topic, 0, 2, 6)] if committed else [])
    member.publish_and_commit([])
    assert cluster.committed(settings.group, topic)[0] == 10


@either_delivery
def test_members_come_and_go_under_load(cluster, topic, output, join, done, client, delivery):
    [other_client] = set(CLIENTS) - {client}
    write(cluster, numbered(topic, 3000))
    first = join(delivery=delivery)
    eventually(lambda: work(output, first, limit=5) or first.lag())
    second = join(delivery=delivery, client=other_client)
    with ThreadPoolExecutor() as pool:  # a commit can wait for the other member to join
        joined = pool.submit(eventually, lambda: work(output, second, limit=5) or second.lag())
        eventually(lambda: work(output, first, limit=5) or joined.done())
        joined.result()
    first.poll(5, 0.1)
    first.close()
    eventually(lambda: work(output, second, limit=1000) or done())
    eventually(lambda: set(numbers(read_all(cluster, output))) == set(range(3000)))
    if delivery == "exactly-once":
        assert len(read_all(cluster, output)) == 3000


@either_delivery
def test_records_held_over_a_rebalance_are_answered_once(
    cluster, topic, output, join, done, delivery
):
    write(cluster, numbered(topic, 60))
    first = join(delivery=delivery)
    held = take(first, 60)
    second = join(delivery=delivery)
    eventually(lambda: held.extend(first.poll(100, 0.02)) or work(output, second) or second.lag())
    assert not first.publish_and_commit(answers(held, output), ahead=True)
    eventually(lambda: work(output, first, second) or done())
    eventually(lambda: len(read_all(cluster, output)) >= 60)
    assert numbers(read_all(cluster, output)) == list(range(60))


def test_a_member_paused_past_its_session_makes_no_duplicates(
    cluster, topic, output, settings, client, join, done
):
    write(cluster, numbered(topic, 30))
    arguments = [settings.brokers, client, settings.group, topic, output]
    with subprocess.Popen([sys.executable, "-c", SLEEPER, *arguments], stdout=-1) as sleeper:
        try:
            assert sleeper.stdout.readline() == b"polled\n"
            heir = join(delivery="exactly-once")
            eventually(lambda: work(output, heir) or done())
            sleeper.send_signal(signal.SIGCONT)
            eventually(lambda: work(output, heir) or sleeper.poll() is not None)
        finally:
            sleeper.kill()
    assert sleeper.returncode == 0
    assert numbers(read_all(cluster, output)) == list(range(30))


def test_a_join_that_ends_between_polls_counts(join):
    member = join()
    eventually(lambda: time.sleep(0.1) or member.poll(1, 0) or member.lag(), seconds=15)


def test_a_static_member_takes_its_place_back(cluster, topic, output, join):
    write(cluster, numbered(topic, 3))
    first = join(instance_id="one", session_timeout=120)
    take(first, 3)
    second = join(instance_id="one", session_timeout=120)
    records = take(second, 3)  # a stranger would wait for the first, which does not poll
    with pytest.raises(UserError, match="same instance_id"):
        first.publish_and_commit([])
    assert numbers(records) == [0, 1, 2]


def test_a_session_timeout_that_the_brokers_refuse_is_named(join):
    with pytest.raises(UserError, match="session_timeout"):
        take(join(session_timeout=0.1), 1)


def test_one_leads_and_another_takes_over(cluster, topic, settings, keep):
    write(cluster, numbered(topic, 10))
    first, second = (keep(cluster.election(settings.group, topic)) for _ in range(2))
    eventually(lambda: first.leads(0.02) + second.leads(0.02))
    assert all(first.leads(0.02) + second.leads(0.02) <= 1 for _ in range(25))
    votes = eventually(lambda: any(votes := [first.leads(0.02), second.leads(0.02)]) and votes)
    leader, standby = (first, second) if votes[0] else (second, first)
    leader.close()
    eventually(lambda: standby.leads(0.05))
    assert cluster.committed(settings.group, topic) == {}
