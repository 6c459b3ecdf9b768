"""Small batches that unpack to very much."""

import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from schemas import limits
from tests.worker.kafka.traffic import numbered, outside_producer, read_all, write
from worker.kafka.interface import Message
from worker.kafka.kafka_python import record_batch
from worker.kafka.kafka_python.internals import producer_batch

# VmHWM, because `getrusage` counts the memory of the process that started this one.
READ_ALL = """
import re, sys
from schemas.settings import Settings
from worker.kafka import connect
brokers, client, topic = sys.argv[1:]
cluster = connect(Settings(brokers=brokers, client=client))
member, offsets = cluster.member(topic, topic, print), []
while len(offsets) < 1004:
    offsets += member.poll(10_000, 0.1).offsets
    member.publish_and_commit([])
assert offsets == list(range(1004))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], flush=True)
member.close()
"""


def write_one_batch(settings, topic, values, codec="zstd"):
    large = {"message_max_bytes": 10**9, "batch_size": 2**31 - 1, "linger_ms": 60_000}
    large["queue_buffering_max_kbytes"] = 2**21
    producer = outside_producer(settings, compression_type=codec, **large)
    producer.list_topics(topic, 20)
    for value in values:
        producer.produce(topic, value, b"key", partition=0)
    assert producer.flush(120) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_batch_that_unpacks_to_a_gigabyte_is_read_in_pieces(cluster, topic, settings, client):
    write(cluster, numbered(topic, 2, partition=0))
    write_one_batch(settings, topic, [b"a" * 990_000] * 1000)
    write(cluster, numbered(topic, 2, partition=0))
    command = [sys.executable, "-c", READ_ALL, settings.brokers, client, topic]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) < 400 * 1024


def test_a_record_too_large_to_hold_is_cut_but_still_over_the_limit(cluster, topic, settings):
    write_one_batch(settings, topic, [b"1", b"a" * 120 * 2**20, b"2"])
    write(cluster, [Message(topic, None, b"3", partition=0)])
    first, cut, *rest = read_all(cluster, topic)
    assert [record.value for record in (first, *rest)] == [b"1", b"2", b"3"]
    assert (cut.offset, cut.key) == (1, b"key")
    assert limits.MESSAGE_BYTES < len(cut.value) < 2 * limits.MESSAGE_BYTES


blobs = st.none() | st.integers(0, 300).map(bytes)
contents = st.tuples(
    blobs, blobs, st.lists(st.tuples(st.text("ab", max_size=3), blobs), max_size=2)
)


@given(
    st.lists(contents, min_size=1, max_size=20),
    st.integers(0, 4),
    st.integers(7, 400),
    st.integers(0, 5),
)
def test_pieces_of_any_size_give_the_same_records(written, codec, piece_bytes, start):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**20)
    for offset, (key, value, headers) in enumerate(written):
        builder.append(offset, 1000 - 70 * offset, key, value, headers)
    data = bytes(builder.build())
    payload = data[DefaultRecordBatch.HEADER_STRUCT.size :]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record_batch, "_PIECE_BYTES", piece_bytes)
        pieces = list(record_batch.unpack(DefaultRecordBatch(data), payload, "t", 0, start))
    records = [record for piece, _ in pieces for record in piece]
    assert [(r.key, r.value, list(r.headers)) for r in records] == written[start:]
    assert [(r.offset, r.timestamp) for r in records] == [
        (offset, 1000 - 70 * offset) for offset in range(start, len(written))
    ]


@given(st.lists(contents, min_size=1, max_size=80), st.integers(1, 20_000))
def test_the_library_reads_what_we_pack(written, most_bytes):
    read = []
    for records in record_batch.pack([("t", *own, None) for own in written], most_bytes):
        assert len(records) == 1 or sum(map(len, records)) <= most_bytes
        built = producer_batch(None, records).records
        built.close()
        batch = DefaultRecordBatch(built.buffer())
        assert batch.validate_crc()
        own = list(batch)
        assert [record.offset for record in own] == list(range(batch.last_offset + 1))
        read += [(record.key, record.value, record.headers) for record in own]
    assert read == written


@given(st.binary(max_size=60), st.integers(1, 5))
def test_a_damaged_batch_is_never_read_past_its_end(payload, count):
    batch = SimpleNamespace(compression_type=0, records_count=count, base_offset=0)
    batch.timestamp_type = batch.first_timestamp = 0
    with suppress(CorruptRecordError, IndexError, ValueError):
        for piece, size in record_batch.unpack(batch, payload, "t", 0, 0):
            assert size <= len(payload)
            assert all((record.value or b"") in payload for record in piece)
