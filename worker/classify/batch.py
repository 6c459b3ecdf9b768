"""From records to the messages that answer them. Several threads may do this at once."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from orjson import dumps

from classifier.model.prediction_json import encode_each, evidence_parts, pick, prediction_json
from classifier.model.predictions import BatchPredictions
from classifier.routing.audit import audit_rate, send_audits_to_review
from schemas.settings import Settings
from worker.classify.shadow import ShadowCounts, count_shadow_answers
from worker.classify.stale import mark_stale
from worker.kafka.interface import Headers, Messages, Records
from worker.reading.batches import Others, TicketBatch
from worker.serving.served_models import ServedModel, ServedModels

_TRACE_HEADERS = {"traceparent", "tracestate", "b3", "x-b3-traceid", "x-b3-spanid", "x-b3-sampled"}
_TRACE_BYTES = 1024


class ClassifiedBatch(NamedTuple):
    """The outcome of some records. `timestamps` are the tickets', and `base` names the model."""

    messages: list[Messages]
    others: Others
    base: str
    predicted: BatchPredictions | None
    timestamps: Sequence[int]
    seconds: float  # spent scoring
    shadow: Sequence[ShadowCounts] = ()


def classify_records(
    settings: Settings, serving: ServedModels, records: Records
) -> ClassifiedBatch:
    """Read records of the documents topic, and make a prediction for each ticket among them."""
    served, shadow = serving.live, serving.get("shadow")
    tickets = served.read_batch(records)
    classified = classify_tickets(settings, served, tickets)
    if shadow is None or classified.predicted is None:
        return classified
    began = time.perf_counter()
    counts = count_shadow_answers(shadow, served, tickets, classified.predicted)
    seconds = classified.seconds + time.perf_counter() - began
    return classified._replace(shadow=counts, seconds=seconds)


def classify_tickets(
    settings: Settings, served: ServedModel, batch: TicketBatch
) -> ClassifiedBatch:
    """Make a prediction for each ticket. `batch` must come from that model's own reader."""
    sources, ids, others = batch.sources, batch.ids, batch.others
    if not ids:
        return ClassifiedBatch([], others, "", None, (), 0)
    began = time.perf_counter()
    prepared = served.prepare(batch.texts)
    seconds = time.perf_counter() - began
    with served.locked() as replayer:
        # Counting the wait for learning would shrink the batches, which then wait more often.
        began = time.perf_counter()
        model, version = replayer.model, replayer.version
        predicted = model.predict_prepared(prepared)
        seconds += time.perf_counter() - began
        mark_stale(predicted, batch, replayer, settings.stale_after)
        rate = audit_rate(model) if settings.audit_rate is None else settings.audit_rate

    keys = [str(id_).encode() for id_ in ids]
    sampled = send_audits_to_review(predicted, keys, rate)
    place = b',"source":{"topic":%b,"partition":' % dumps(sources.topic)
    source = place, encode_each(sources.partitions), b',"offset":', encode_each(sources.offsets)
    evidence = evidence_parts(predicted, time.time_ns() // 1_000_000)
    audit = pick((b"}", b'},"audit_rate":%b,"audit":true' % dumps(rate)), sampled)
    values = prediction_json(predicted, ids, version, *evidence, *source, audit)
    traces = list(map(_trace, sources.headers)) if any(sources.headers) else sources.headers
    messages = [Messages(settings.topics.predictions, keys, values, traces)]
    return ClassifiedBatch(messages, others, model.identity, predicted, sources.timestamps, seconds)


def _trace(headers: Headers) -> Headers:
    """The tracing headers, which are copied from a ticket to its prediction."""
    traced = {name: data for name, data in headers if name.lower() in _TRACE_HEADERS}
    return [(name, data) for name, data in traced.items() if data and len(data) <= _TRACE_BYTES]
