"""Saved replicas: on the worker's own disk, and shared with other workers through Kafka."""
