"""Accuracy with default settings, frozen and while learning from feedback."""

import orjson

from benchmarks.bench import Bench, streamlabel, table
from benchmarks.sets import BANKING, CHINESE, EMOTIONS, ENDAVA, GERMAN, TITANIUM

STREAMS = (
    TITANIUM,
    BANKING._replace(name="banking77-train"),
    ENDAVA._replace(label="business_service"),
)
FEEDBACK = (("all", 1), ("errors", 1), ("errors", 0.3))


def evaluate(bench: Bench, task, *flags):
    test = bench.file(task.split(bench.data)[1])
    return orjson.loads(streamlabel("evaluate", bench.model(task, *flags), test, "--json"))


def _frozen(bench: Bench):
    for task in (BANKING, TITANIUM, ENDAVA, GERMAN, CHINESE):
        train, test = task.split(bench.data)
        peers = (
            bench.peer(name, task, train, test, task="score")
            for name in ("scikit-learn best", "fastText")
        )
        scores = evaluate(bench, task)["accuracy"], *(peer["result"] for peer in peers)
        yield f"{task.name} `{task.label}`", *(f"{score:.3f}" for score in scores)
    widest = evaluate(bench, BANKING, "--budget=40")
    yield "banking77, `--budget 40`", f"{widest['accuracy']:.3f}", "", ""
    yield "goemotions, macro-F1", f"{evaluate(bench, EMOTIONS)['macro_f1']:.3f}", "", ""


def simulate(bench: Bench, task, feedback, rate, *flags):
    file = bench.data / f"{task.name}.jsonl.gz"
    agents = f"--feedback={feedback}", f"--report-rate={rate}"
    return orjson.loads(streamlabel("simulate", file, *task.flags(), *agents, *flags, "--json"))


def _learning(bench: Bench):
    for task in STREAMS:
        name, rows = f"{task.name} `{task.label}`", task.rows(bench.data)
        for kind in ("adaptive", "river-lr", "river-nb"):
            runs = [simulate(bench, task, *agents, f"--kind={kind}") for agents in FEEDBACK]
            scores = runs[0]["frozen_accuracy"], *(run["accuracy"] for run in runs)
            yield name, f"`{kind}`", *(f"{score:.3f}" for score in scores)
        split = rows[: len(rows) // 5], rows[len(rows) // 5 :]
        options = {"every_label": [row[task.label] for row in rows]}
        runs = [
            bench.peer(
                "Vowpal Wabbit",
                task,
                *split,
                task="stream",
                options=options,
                errors_only=feedback == "errors",
                report_rate=rate,
            )
            for feedback, rate in (("all", 0), *FEEDBACK)
        ]
        yield name, "Vowpal Wabbit", *(f"{run['result']:.3f}" for run in runs)


def _routing(bench: Bench):
    frozen = evaluate(bench, BANKING, "--precision=0.98")
    live = simulate(bench, TITANIUM, "all", 1, "--precision=0.95")
    for name, asked, scores in (("banking77", 0.98, frozen), ("titanium, learning", 0.95, live)):
        error = f"{scores['calibration_error']:.3f}" if "calibration_error" in scores else ""
        yield name, asked, f"{scores['auto_precision']:.3f}", f"{scores['auto_share']:.0%}", error


def accuracy(bench: Bench):
    table("Accuracy", ("Set", "streamlabel", "scikit-learn best", "fastText"), _frozen(bench))
    header = ("Set", "Precision asked", "Realised", "Routed", "Calibration error")
    table("Automatic routing", header, _routing(bench))


def feedback(bench: Bench):
    header = ("Set", "Model", "Frozen", "All labels", "Errors", "30% of errors")
    table("Learning from feedback", header, _learning(bench))
