"""`streamlabel`, broken on purpose: it commits first and writes later. The audit must notice."""

import time

from streamlabel.cli import main
from worker.clients.groups import GroupMember
from worker.join.term import Term

publish_and_commit, poll = GroupMember.publish_and_commit, Term._poll


def commit_and_publish(member, messages, ahead):
    publish_and_commit(member, [], ahead)
    time.sleep(2 if messages else 0)
    return publish_and_commit(member, messages, ahead)


def poll_and_commit(term):
    records = poll(term)
    for inbox in term._inboxes:
        inbox.commit(inbox.reader.positions())
    time.sleep(2 if records else 0)
    return records


if __name__ == "__main__":
    GroupMember.publish_and_commit, Term._poll = commit_and_publish, poll_and_commit
    main()
