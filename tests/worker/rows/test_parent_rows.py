"""Our own parent label, when it comes back in a whole row."""

from schemas.messages import routed_parent
from schemas.settings.mapping import Input
from tests.paths import PATHS, path_model, path_tickets
from tests.streamlabel.operating.test_systems import one_topic
from tests.worker.rows.test_whole_rows import Table


def test_a_parent_that_we_wrote_is_not_taken_for_a_persons_label(broker, tmp_path):
    rows = Input(preset="connect-json", own_actors=["bot"], label_fields={"queue": "category"})
    with one_topic(broker, tmp_path, rows) as deployment:
        changes = {"audit_rate": 0, "feedback_grace": 0}
        deployment.settings = deployment.settings.model_copy(update=changes)
        deployment.start(deployment.save(path_model())).ready()
        table, (ticket,) = Table(deployment), path_tickets(1, 0, PATHS[:2], vague=1, lost=0)
        table.poll(table.row(ticket, "customer"))
        assert list(map(routed_parent, table.answers(ticket))) == ["Money"]
        # The poller misses our write, and sees its label on a row that a person edited later.
        table.poll(table.row(ticket, "ann", "Money"))
        assert table.taught(ticket) == []
        table.poll(table.row(ticket, "ann", PATHS[1]))
        assert table.taught(ticket) == [("ann", PATHS[1])]
