import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bareflow.datasets import SplitRule, from_arrays


def numbered(labels, numbers=None):
    """Images that spell out their own number."""
    numbers = np.arange(len(labels)) if numbers is None else np.array(numbers)
    return numbers.astype("<u4").view(np.uint8).reshape(-1, 2, 2), np.array(labels)


def numbers(split):
    return [] if split is None else split.inputs[:].reshape(-1, 4).view("<u4").ravel().tolist()


def counts(data):
    return [s and np.bincount(s.labels).tolist() for s in (data.train, data.validation, data.test)]


def test_default_shares():
    pair = numbered([0] * 100 + [1] * 50)
    assert counts(from_arrays(pair)) == [[80, 40], [20, 10], None]
    assert counts(from_arrays(pair, test=numbered([1], [999]))) == [[90, 45], [10, 5], [0, 1]]
    assert (
        len(from_arrays(numbered(np.arange(60_000) % 7), test=numbered([1], [10**6])).validation)
        == 5000
    )


def test_own_splits_win_over_the_rule():
    own = numbered([0, 1], [90, 91]), numbered([0, 1], [92, 93])
    data = from_arrays(numbered([0, 1] * 10), *own, rule=SplitRule(validation=0.3, test=0.5))
    assert counts(data) == [[10, 10], [1, 1], [1, 1]]


def test_first_applies_only_to_large_mixed_data():
    rule = SplitRule(first=10)
    assert numbers(from_arrays(numbered([0, 1] * 60), rule=rule).validation) == list(range(10))
    assert counts(from_arrays(numbered([0] * 120 + [1] * 120), rule=rule))[1] == [10, 10]
    assert counts(from_arrays(numbered([0, 1] * 24), rule=rule))[1] == [2, 2]


@pytest.mark.parametrize(
    ("limit", "balanced", "expected"),
    [
        (100, True, [[20, 20], [5, 5], [25, 25]]),
        (1000, True, [[40, 40], [10, 10], [50, 50]]),
        (200, False, [[60, 20], [15, 5], [75, 25]]),
    ],
)
def test_limits(limit, balanced, expected):
    rule = SplitRule(validation=0.1, test=0.5, limit=limit, balanced=balanced)
    assert counts(from_arrays(numbered([0] * 300 + [1] * 100), rule=rule)) == expected


def test_membership_follows_the_seed_and_not_the_order():
    images, labels = numbered([0, 1] * 50)
    held = set(numbers(from_arrays((images, labels)).validation))
    assert set(numbers(from_arrays((images[::-1], labels[::-1])).validation)) == held
    assert set(numbers(from_arrays((images, labels), seed=1).validation)) != held


@settings(deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 25))), st.integers(0, 2**40))
def test_copies_stay_together_and_every_class_trains(rows, seed):
    labels, contents = zip(*((c, 5 * n + c) for c, n in [(0, 0), (1, 0), *rows]), strict=True)
    data = from_arrays(numbered(labels, contents), rule=SplitRule(0.4, 0.5), seed=seed)
    sides = [numbers(split) for split in (data.train, data.validation, data.test)]
    assert sorted(sides[0] + sides[1] + sides[2]) == sorted(contents)
    assert sum(len(set(side)) for side in sides) == len(set(contents))
    assert len(set(data.train.labels)) == len(set(labels))


def test_a_class_of_two_keeps_one_for_training():
    data = from_arrays(numbered([0, 0, 1, 1]), rule=SplitRule(validation=0.2, test=0.2))
    assert counts(data) == [[1, 1], None, [1, 1]]


def test_the_fingerprint_sees_pixels_labels_names_order_and_split():
    images, labels = pair = numbered([0, 1] * 10)
    variants = [
        from_arrays(pair),
        from_arrays((images + 1, labels)),
        from_arrays((images.reshape(-1, 1, 4), labels)),
        from_arrays((images, 1 - labels)),
        from_arrays((images[::-1], labels[::-1])),
        from_arrays(pair, classes=["a", "b"]),
        from_arrays(pair, seed=1),
    ]
    assert len({data.fingerprint for data in variants}) == len(variants)
    assert from_arrays(pair, name="other").fingerprint == variants[0].fingerprint
