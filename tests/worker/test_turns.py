from concurrent.futures import ThreadPoolExecutor

from tests.kafka import eventually
from worker.turns import Turns


def test_sharers_overlap_and_later_ones_queue_behind_one_who_wants_to_be_alone():
    turns, order = Turns(), []

    def enter(how):
        with how():
            order.append(how.__name__)

    with ThreadPoolExecutor() as pool, turns.shared():
        pool.submit(enter, turns.shared).result(30)
        pool.submit(enter, turns.alone)
        eventually(turns._door.locked)
        pool.submit(enter, turns.shared)
        order.append("leaving")
    assert order == ["shared", "leaving", "alone", "shared"]
