# SPDX-License-Identifier: MIT
"""The scheduler, against the dissertation's worked examples and a plain list that is sorted."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smiscope_core.model import US, SmiscopeError
from smiscope_core.rimm.queue import Policy, Queue
from smiscope_core.rimm.tasks import Check, CostModel, Task, cut, cut_by_time


def check(*costs_us):
    return [Task("check", n, 1, cost_us * US) for n, cost_us in enumerate(costs_us)]


def costs(packed):
    return [one.task.cost_ns // US for one in packed]


def test_figure_9_1_first_come_first_served():
    queue = Queue(Policy(150 * US))
    queue.add(check(*[33] * 5))
    assert costs(queue.take_bin()) == [33] * 4
    queue.add(check(91, 91, 91))
    assert costs(queue.take_bin()) == [33, 91]


def test_figure_9_3_priority():
    queue = Queue(Policy(150 * US, by_priority=True))
    queue.add(check(*[33] * 5), 10)
    assert costs(queue.take_bin()) == [33] * 4
    queue.add(check(91, 91, 91), 11)
    assert costs(queue.take_bin()) == [91]


@pytest.mark.parametrize(
    ("backfill", "first", "second"), [(True, [130, 20], [50, 20, 80]), (False, [130], [50, 20, 20])]
)
def test_figure_9_4_backfilling(backfill, first, second):
    queue = Queue(Policy(150 * US, by_priority=True, backfill=backfill))
    queue.add(check(130, 50, 20, 20))
    assert costs(queue.take_bin()) == first
    queue.add(check(100, 80))
    assert costs(queue.take_bin()) == second


def test_figure_9_5_aging():
    queue = Queue(Policy(150 * US, by_priority=True, aging=True))
    queue.add(check(150, 150, 150), 10)
    bins = [queue.take_bin()]
    queue.add(check(100, 50), 10)
    bins += [queue.take_bin() for _ in range(3)]
    assert list(map(costs, bins)) == [[150], [150], [150], [100, 50]]
    assert [packed[0].priority for packed in bins] == [10, 11, 12, 12]


def sorted_list_bin(waiting, policy):
    """`waiting` holds [priority, arrival, task], in order of arrival."""
    taken, room_ns = [], policy.bin_ns
    for entry in sorted(waiting, key=lambda entry: -entry[0] * policy.by_priority):
        if entry[2].cost_ns <= room_ns and len(taken) != policy.max_tasks:
            taken.append((entry[2], entry[1], entry[0]))
            room_ns -= entry[2].cost_ns
            waiting.remove(entry)
        elif not policy.backfill:
            break
    for entry in waiting:
        entry[0] += policy.aging
    return taken


policies = st.builds(
    Policy, st.integers(16, 33), st.none() | st.integers(1, 4), *[st.booleans()] * 3
)
task_costs = st.lists(st.sampled_from([1, 2, 2, 3, 7, 7, 8, 15, 16]), max_size=8)
events = st.lists(st.none() | st.tuples(task_costs, st.integers(1, 4)), min_size=10, max_size=40)


@given(policies, events)
def test_bins_keep_their_limits_and_each_task_runs_once_in_its_turn(policy, events):
    queue, waiting, added, done = Queue(policy), [], [], []
    for event in [*events, *[None] * 8 * len(events)]:
        if event:
            tasks = [Task("check", n, 1, cost_ns) for n, cost_ns in enumerate(event[0])]
            arrival = queue.add(tasks, event[1])
            waiting += [[event[1], arrival, task] for task in tasks]
            added += [(arrival, task.offset_bytes) for task in tasks]
        else:
            packed = queue.take_bin()
            assert packed == sorted_list_bin(waiting, policy)
            assert sum(one.task.cost_ns for one in packed) <= policy.bin_ns
            assert len(packed) <= (policy.max_tasks or len(packed))
            done += [(one.arrival, one.task.offset_bytes) for one in packed]
        assert len(queue) == len(waiting)
    assert sorted(done) == added


@given(st.booleans(), st.integers(1, 100), st.integers(51, 100), st.integers(2, 20))
def test_only_aging_saves_a_task_from_a_flood_of_more_urgent_ones(backfill, own, flood, urgency):
    def bins_until_done(aging):
        queue = Queue(Policy(100 * US, by_priority=True, backfill=backfill, aging=aging))
        victim = queue.add(check(own), 1)
        for number in range(60):
            queue.add(check(flood, flood), urgency)
            if victim in [one.arrival for one in queue.take_bin()]:
                return number
        return None

    # Only the Checks of its first `urgency - 1` Bins rank above it, with two Bins each.
    assert bins_until_done(aging=True) <= 2 * (urgency - 1)
    assert (bins_until_done(aging=False) is None) == (own + flood > 100 or not backfill)


def test_a_task_that_no_bin_holds_is_refused_with_its_whole_check():
    queue = Queue(Policy(100 * US))
    with pytest.raises(SmiscopeError, match="takes 101 us, and a Bin holds 100 us"):
        queue.add(check(5, 101))
    assert (len(queue), queue.take_bin()) == (0, [])


@given(st.integers(0, 10**5), st.floats(0.01, 400), st.integers(0, 9000), st.integers(35, 900))
def test_tasks_cover_their_check_and_are_as_long_as_fits(length, per_byte, per_task, task_us):
    model = CostModel(per_byte, per_task)
    tasks = cut(Check("text", length), model, task_us * US)
    ends = [task.offset_bytes + task.length_bytes for task in tasks]
    assert [0, *ends] == [*(task.offset_bytes for task in tasks), length]
    for task in tasks:
        assert per_task + per_byte * task.length_bytes <= task.cost_ns + 1e-6
        assert task.cost_ns <= task_us * US
    for task in tasks[:-1]:
        assert per_task + per_byte * (task.length_bytes + 64) > task_us * US - 1e-6


def test_the_published_kernel_text_is_3076_pages():
    tasks = cut(Check("text", 0xC031D1), CostModel(135_300 / 4096), 135_300)
    assert (len(tasks), tasks[0].length_bytes) == (3076, 4096)
    assert [task.cost_ns for task in cut_by_time("text", 250, 100)] == [100, 100, 50]
    with pytest.raises(SmiscopeError, match="smallest Task of text takes 64 us"):
        cut(Check("text", 4096), CostModel(1000), 60 * US)
