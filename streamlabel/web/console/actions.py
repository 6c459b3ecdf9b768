"""What leads can do. Each action calls the command line's operation.

One that cannot be undone first answers with a question, whose form repeats the request.
"""

from datetime import datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response
from pydantic import AwareDatetime

from schemas.errors import UserError
from schemas.journal import Release
from schemas.names import label_key
from schemas.wording import counted
from streamlabel.operations import held, labels, learning, models
from streamlabel.operations.status import MEASURES, shadow_status
from streamlabel.web.console.access import OWN_FORM
from streamlabel.web.console.context import Console, LoadedConsole
from streamlabel.web.console.management import labelled_tickets
from streamlabel.web.console.pages import link, redirect, render

# The index has times in whole milliseconds, so a range that comes from it is widened by one.
_MILLISECOND = timedelta(milliseconds=1)

router = APIRouter(dependencies=OWN_FORM)

_Text = Annotated[str, Form()]
_Optional = Annotated[str | None, Form()]
_Time = Annotated[AwareDatetime | None, Form()]


class Action:
    """One request to change something."""

    def __init__(self, request: Request, console: Console, form: dict[str, str]) -> None:
        self._request, self._form = request, form
        self.console = console
        self.is_confirmed = "confirmed" in form

    def ask(self, question: str, *facts: str, button: str) -> Response:
        form = {name: value for name, value in self._form.items() if name != "csrf"}
        return render(
            self._request, "confirm.html", question=question, facts=facts, button=button, form=form
        )

    def done(self, page: str, notice: str) -> Response:
        self.console.await_journal()
        return redirect(self._request, link(page, field=self._form.get("field")), notice)


async def _action(request: Request, console: LoadedConsole) -> Action:
    form = await request.form()
    return Action(request, console, {name: str(value) for name, value in form.items()})


_Action = Annotated[Action, Depends(_action)]


@router.post("/labels/declare")
def declare(action: _Action, field: _Text, label: _Text, description: _Optional = None) -> Response:
    command = labels.declare(action.console.journal(), field, label, description or "")
    start = "its description" if command.description else "its first ticket"
    return action.done("/labels", f"Declared {command.label}. It is learned from {start}.")


@router.post("/labels/rename")
def rename(action: _Action, field: _Text, label: _Text, to: _Text) -> Response:
    command = labels.rename(action.console.journal(), field, label, to)
    return action.done("/labels", f"Renamed {command.label} to {command.to}.")


@router.post("/labels/merge")
def merge(action: _Action, field: _Text, label: _Text, to: _Text) -> Response:
    if not action.is_confirmed:
        _, tickets = labelled_tickets(action.console, field).get(label_key(label), (label, 0))
        return action.ask(
            f"Merge {label} into {to}?",
            f"People have given {label} to {counted(tickets, 'ticket')}. Those, and all that the "
            f"model knows of {label}, will count as {to}.",
            button="Merge",
        )
    command = labels.merge(action.console.journal(), field, label, to)
    return action.done("/labels", f"Merged {command.label} into {command.to}.")


@router.post("/labels/split")
def split(action: _Action, field: _Text, label: _Text, to: _Text) -> Response:
    command = labels.split(action.console.journal(), field, label, to)
    return action.done("/labels", f"Some of {command.label}'s tickets now belong to {command.to}.")


@router.post("/labels/retire")
def retire(action: _Action, field: _Text, label: _Text) -> Response:
    command = labels.retire(action.console.journal(), field, label)
    return action.done("/labels", f"Retired {command.label}. Declare it to bring it back.")


@router.post("/labels/precision")
def precision(
    action: _Action, field: _Text, label: _Text, percent: Annotated[float, Form(gt=0, lt=100)]
) -> Response:
    command = labels.set_precision(action.console.journal(), field, label, percent / 100)
    return action.done("/labels", f"{command.label} is now routed at {percent:g}% precision.")


@router.post("/feedback/release")
def release(
    action: _Action,
    field: _Text,
    label: _Optional = None,
    agent: _Optional = None,
    since: _Time = None,
    until: _Time = None,
) -> Response:
    command = Release(field=field, label=label, agent=agent, **_range(since, until))
    count = held.release(action.console.journal(), command, dry_run=not action.is_confirmed)
    if not action.is_confirmed:
        return action.ask(
            f"Learn {counted(count, 'held label')}?",
            "The model will take them as right. Only retracting them takes that back.",
            button="Release",
        )
    return action.done("/feedback", f"Released {counted(count, 'label')}.")


@router.post("/feedback/retract")
def retract(
    action: _Action, agent: _Optional = None, since: _Time = None, until: _Time = None
) -> Response:
    if not (agent or since):
        raise UserError("choose whose feedback to retract")
    journal, times = action.console.journal(), _range(since, until)
    removed = learning.retract(journal, agent, **times, dry_run=not action.is_confirmed)
    examples = counted(removed.examples, "example")
    if not action.is_confirmed:
        scope = f"all that {agent or 'anyone'} labelled {'in that time' if since else 'so far'}"
        return action.ask(
            f"Retract {examples}?",
            f"That is {scope}, whether or not it is held. The model will unlearn it.",
            *_in_base(removed.in_base),
            button="Retract",
        )
    return action.done("/feedback", f"Retracted {examples}.")


@router.post("/feedback/pause")
def pause(action: _Action) -> Response:
    learning.pause(action.console.journal())
    return action.done("/feedback", "Paused. Feedback is kept until you resume.")


@router.post("/feedback/resume")
def resume(action: _Action) -> Response:
    waiting = learning.resume(action.console.journal()) or 0
    return action.done("/feedback", f"Resumed, with {counted(waiting, 'example')} to learn.")


@router.post("/erase")
def erase(action: _Action, id: _Text) -> Response:
    id = id.strip()  # or a pasted space would erase another id, and keep the ticket
    removed = learning.erase(action.console.journal(), {id}, dry_run=not action.is_confirmed)
    if not action.is_confirmed:
        return action.ask(
            f"Erase the ticket {id}?",
            f"The journal has {counted(removed.examples, 'example')} of it. The model will unlearn "
            "the ticket, and this console will never show it again.",
            "This does not reach your ticketing system, your own topics, backups or exports.",
            *_in_base(removed.in_base),
            button="Erase",
        )
    return action.done("/feedback", "The ticket is erased.")


@router.post("/models/promote")
def promote(action: _Action, location: _Text) -> Response:
    command = models.promote(action.console.journal(), location.strip(), force=False)
    said = f"Promoted {command.model[:12]}." if command else "That model is being served already."
    return action.done("/models", said)


@router.post("/models/rollback")
def rollback(action: _Action) -> Response:
    return action.done(
        "/models", f"Rolled back to {models.roll_back(action.console.journal()).model[:12]}."
    )


@router.post("/models/shadow")
def shadow(action: _Action, location: _Text) -> Response:
    models.start_shadow(action.console.journal(), location.strip())
    return action.done("/models", "The shadow now learns and answers, but routes nothing.")


@router.post("/models/compare")
def compare(request: Request, console: LoadedConsole) -> Response:
    """It changes nothing, but it replays the journal, so only a button starts it."""
    if (shadow := shadow_status(console.journal())) is None:
        raise UserError("no shadow is running")
    return render(request, "comparison.html", shadow=shadow, measures=MEASURES)


@router.post("/models/stop-shadow")
def stop_shadow(action: _Action) -> Response:
    models.stop_shadow(action.console.journal())
    return action.done("/models", "The shadow is stopped.")


def _range(since: datetime | None, until: datetime | None) -> dict[str, Any]:
    return {"since": since and since - _MILLISECOND, "until": until and until + _MILLISECOND}


def _in_base(count: int) -> list[str]:
    if not count:
        return []
    return [f"The served model was trained on {count:,} of them. To be rid of those, retrain."]
