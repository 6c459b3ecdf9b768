"""Topic to topic, at least once: predictions are acknowledged before offsets are committed."""

import orjson

BATCH = 2000


def answer(model, inputs, tickets, jira=False):
    """The key and the value of each ticket's prediction."""
    if jira:
        tickets = [
            {
                "id": issue["id"],
                "title": issue["fields"]["summary"],
                "body": issue["fields"]["description"],
            }
            for event in tickets
            if event["webhookEvent"] == "jira:issue_created" and (issue := event["issue"])
        ]
    answers = model.predict([" ".join([ticket[name] for name in inputs]) for ticket in tickets])
    return [
        (ticket["id"].encode(), orjson.dumps({"id": ticket["id"], "label": a[0], "p": a[1]}))
        for ticket, a in zip(tickets, answers, strict=True)
    ]


def kafka_python(answer, brokers, source, sink):
    from kafka import KafkaConsumer, KafkaProducer

    consumer = KafkaConsumer(
        source,
        bootstrap_servers=brokers,
        group_id=sink,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        max_poll_records=BATCH,
        metrics_enabled=False,
    )
    producer = KafkaProducer(
        bootstrap_servers=brokers, acks="all", linger_ms=50, batch_size=2**19, metrics_enabled=False
    )
    while True:
        tickets = [orjson.loads(r.value) for own in consumer.poll(500).values() for r in own]
        if tickets:
            sent = [producer.send(sink, v, k) for k, v in answer(tickets)]
            producer.flush()
            if not all(future.succeeded() for future in sent):
                raise RuntimeError("a prediction was not acknowledged")
            consumer.commit()


def librdkafka(answer, brokers, source, sink):
    from confluent_kafka import Consumer, Producer

    def failed(error, _):
        raise RuntimeError(error)

    reach = {"bootstrap.servers": brokers}
    consumer = Consumer(
        reach
        | {
            "group.id": sink,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 10,
        }
    )
    producer = Producer(
        reach
        | {"enable.idempotence": True, "delivery.report.only.error": True, "on_delivery": failed}
    )
    consumer.subscribe([source])
    while True:
        # With a timeout, `consume` would wait for all that it is asked for.
        messages = consumer.consume(BATCH, 0) or consumer.consume(1, 0.1)
        if tickets := [orjson.loads(m.value()) for m in messages]:
            for key, value in answer(tickets):
                producer.produce(sink, value, key)
            producer.flush()
            consumer.commit(asynchronous=False)


def quix(answer, brokers, source, sink):
    """Its dataframes take a record at a time, so the model runs in a sink, which gets batches."""
    from quixstreams import Application
    from quixstreams.sinks import BatchingSink

    app = Application(
        brokers, consumer_group=sink, auto_offset_reset="earliest", commit_every=6 * BATCH
    )
    producer = app.get_producer()

    class Predictions(BatchingSink):
        def write(self, batch):
            for key, value in answer([item.value for item in batch]):
                producer.produce(sink, value, key)
            producer.flush()

    app.dataframe(app.topic(source)).sink(Predictions())
    app.run()


LOOPS = {"kafka-python": kafka_python, "librdkafka": librdkafka, "Quix Streams": quix}
