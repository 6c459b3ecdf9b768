"""For the support lead: are tickets being routed well?"""

from deploy.grafana.panels import figure, graph, rate

_FIELD = "{{field}}"
_AUTO, _DECISIONS = 'streamlabel_decisions_total{decision="auto"}', "streamlabel_decisions_total"
_PARENT_AUTO = 'streamlabel_parent_decisions_total{decision="auto"}'
_CONFIDENCE = f"sum by (field, le) ({rate('streamlabel_confidence_bucket')})"
_TOO_FEW = "Too few audits"


def _audited(of: str) -> str:
    return f'max by (field) (streamlabel_audit_accuracy_ratio{{of="{of}"}})'


def _share(counter: str) -> str:
    return f"sum by (field) ({rate(counter)}) / sum by (field) ({rate(_DECISIONS)})"


def _by_label(metric: str) -> str:
    return f"max by (field, label) (streamlabel_label_{metric})"


_LABEL = "{{field}}: {{label}}"
_PRECISION, _SAMPLE = _by_label("precision_ratio"), _by_label("sample_size")
_TARGET = _by_label("precision_target_ratio")


def _hourly(counter: str, by: str = "field") -> str:
    """Every worker counts all feedback, so these are not added up."""
    return f"3600 * max by ({by}) ({rate(counter)})"


def _shadow(counter: str, selector: str = "", over_workers: str = "sum") -> str:
    """A count in the time shown."""
    series = f"streamlabel_shadow_{counter}_total" + (f"{{{selector}}}" if selector else "")
    return f"{over_workers} by (field) (increase({series}[$__range]))"


# Of the tickets on which the two models differ, the shadow loses those that nobody corrected.
_ANSWERS, _DIFFERING = _shadow("answers"), _shadow("answers", 'agrees="no"')
_WINS, _BOTH_WRONG = (_shadow("corrections", f'gave="{x}"', "max") for x in ("right", "other"))
_LOSSES = f"clamp_min({_DIFFERING} - {_WINS} - {_BOTH_WRONG}, 0)"
_GAIN = f"({_WINS} - {_LOSSES}) / ({_ANSWERS} > 0)"
_MARGIN = f"1.96 * sqrt({_WINS} + {_LOSSES}) / ({_ANSWERS} > 0)"
_NO_SHADOW = "No shadow"

ROWS = {
    "Now": [
        figure(
            "Accuracy",
            "Of the latest audited tickets: a random sample that people label, right or wrong.",
            "percentunit",
            _audited("all"),
            _FIELD,
        ).no_value(_TOO_FEW),
        figure(
            "Precision of auto",
            "Of the audited tickets that would otherwise have been routed without review.",
            "percentunit",
            _audited("auto"),
            _FIELD,
        ).no_value(_TOO_FEW),
        figure(
            "Audit sample",
            "Tickets behind the accuracy. With 100 it is good to about 6 points, with 500 to 3.",
            "short",
            'max by (field) (streamlabel_audit_sample_size{of="all"})',
            _FIELD,
            {None: "orange", 100: "green"},
        ),
        figure(
            "Auto-routed",
            "Tickets that needed no review, in the time shown.",
            "percentunit",
            f"sum by (field) (increase({_AUTO}[$__range]))"
            f" / sum by (field) (increase({_DECISIONS}[$__range]))",
            _FIELD,
        ),
        figure(
            "Labels learned",
            "Human labels that the model has learned since it was trained.",
            "short",
            "max(streamlabel_examples_learned)",
        ),
        figure(
            "Learning paused",
            "While it is, feedback is kept, and is learned on resuming.",
            "bool_yes_no",
            "max(streamlabel_learning_paused)",
            colours={None: "green", 1: "orange"},
        ),
    ],
    "Answers": [
        graph(
            "Audited accuracy",
            "The auto line should stay at the target or above it.",
            "percentunit",
            {
                "{{field}}: all": _audited("all"),
                "{{field}}: auto": _audited("auto"),
                "target": "max(streamlabel_precision_target_ratio)",
            },
        ).max(1),
        graph(
            "Auto-routed",
            "It falls when the model must send more to review to keep its precision. "
            "Labels such as Billing::Refund add the further share that is routed to a parent.",
            "percentunit",
            {_FIELD: _share(_AUTO), f"{_FIELD}: to a parent": _share(_PARENT_AUTO)},
        ).max(1),
        graph(
            "Confidence",
            "The median answer's, and the level that the least sure tenth fall under.",
            "percentunit",
            {f"{_FIELD}: p{p}": f"histogram_quantile({p / 100}, {_CONFIDENCE})" for p in (10, 50)},
        ).max(1),
    ],
    "Labels": [
        graph(
            "Precision by label",
            "Of recent auto answers, counting the misroutes that did not come back. "
            "The ten labels that are furthest under their target.",
            "percentunit",
            {_LABEL: f"{_PRECISION} and bottomk(10, {_PRECISION} - {_TARGET})"},
        ).max(1),
        graph(
            "Auto-routed by label",
            "Of the tickets that were given each label. The ten labels that are routed most.",
            "percentunit",
            {_LABEL: f"{_by_label('routed_ratio')} and topk(10, {_SAMPLE})"},
        ).max(1),
        graph(
            "Sample by label",
            "Auto answers behind each precision. With 100 it is good to about 6 points.",
            "short",
            {_LABEL: f"topk(10, {_SAMPLE})"},
        ),
    ],
    "Feedback": [
        graph(
            "Corrections and confirmations an hour",
            "Their ratio is not an accuracy: people mostly report mistakes.",
            "short",
            {
                "{{field}}: corrected": _hourly("streamlabel_corrections_total"),
                "{{field}}: confirmed": _hourly("streamlabel_confirmations_total"),
                "{{field}}: audited": _hourly("streamlabel_audits_total"),
            },
        ),
        graph(
            "Feedback an hour, by outcome",
            "What became of each human label: learned, or why not.",
            "short",
            {"{{field}}: {{outcome}}": _hourly("streamlabel_feedback_total", "field, outcome")},
        ),
        graph(
            "Room for new words",
            "Features that can still be learned. Retrain before it reaches zero.",
            "short",
            {"features": "min(streamlabel_feature_room)"},
        ),
    ],
    "Shadow model": [
        figure(
            "Shadow's gain in accuracy",
            "Over the served model, in the time shown. An uncorrected answer counts as right.",
            "percentunit",
            _GAIN,
            _FIELD,
        ).no_value(_NO_SHADOW),
        figure(
            "Give or take",
            "Half the 95% interval. A gain or loss that is smaller than this may be chance.",
            "percentunit",
            _MARGIN,
            _FIELD,
        ).no_value(_NO_SHADOW),
        figure(
            "Shadow differs",
            "Tickets to which the two models gave different labels.",
            "percentunit",
            f"{_DIFFERING} / ({_ANSWERS} > 0)",
            _FIELD,
        ).no_value(_NO_SHADOW),
        figure(
            "Shadow would route",
            "With its own thresholds, which feedback on its routing has not yet adjusted.",
            "percentunit",
            f"{_shadow('routed')} / ({_ANSWERS} > 0)",
            _FIELD,
        ).no_value(_NO_SHADOW),
        graph(
            "Shadow's gain, with error bars",
            "Each point covers as long a time before it as is shown. The outer lines are the 95% "
            "interval.",
            "percentunit",
            {
                "{{field}}: at most": f"{_GAIN} + {_MARGIN}",
                "{{field}}: gain": _GAIN,
                "{{field}}: at least": f"{_GAIN} - {_MARGIN}",
            },
            signed=True,
        ).height(4),
    ],
    "Drift": [
        graph(
            "Tickets an hour, by label",
            "The ten commonest labels at each time.",
            "short",
            {
                "{{field}}: {{label}}": (
                    f"topk(10, 3600 * sum by (field, label) ({rate('streamlabel_labels_total')}))"
                )
            },
        ),
        graph(
            "Change in tickets",
            "How far the label mix is from its long run, and the share of wording that is unknown.",
            "percentunit",
            {
                "{{field}}: label mix": "avg by (field) (streamlabel_label_shift_ratio)",
                "unfamiliar words": (
                    f"sum({rate('streamlabel_unfamiliar_total')})"
                    f" / sum({rate('streamlabel_predictions_total')})"
                ),
            },
        ),
        graph(
            "Rises in errors",
            "Times in the hour before that ADWIN found audited errors to have risen.",
            "short",
            {_FIELD: "round(max by (field) (increase(streamlabel_drift_detected_total[1h])))"},
        ),
    ],
}
