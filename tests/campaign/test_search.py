import numpy as np
import pytest
from campaigns import learner
from sklearn.datasets import make_blobs

import querykit as qk
from querykit.evaluation import relevant_left

X, Y = make_blobs([270, 30], centers=[[0, 0], [8, 8]], random_state=0)
KNOWN = [Y.argmax(), Y.argmin()]


def search(db, rows=X, **options):
    return qk.Campaign(db, learner(), rows, task="search", **options)


def test_a_search_finds_the_rare_rows_first_and_says_when_to_stop(db):
    (one := search(db)).answer(KNOWN, Y[KNOWN])
    read = []
    while not (status := one.status(recall=0.8)).should_stop:
        assert status.n_relevant + status.relevant_left >= 30
        one.answer(asked := one.ask(20), Y[asked])
        read += Y[asked].tolist()
    assert (sum(read[:29]), status.n_relevant) == (29, 30)
    assert status.relevant_left == relevant_left(read, 298) > 0
    assert "A recall of 80% is reached" in str(status)
    again = qk.Campaign(db, learner(), X)
    assert again.status(recall=0.8) == status
    grown = qk.Campaign(db, learner(), np.r_[X, X[:20] + 0.1])
    assert grown.status().relevant_left == status.relevant_left + 20
    assert "added during the search, and are unread: 20." in str(grown.status())
    grown.answer(range(300, 320), Y[:20])
    assert grown.status(recall=0.8).should_stop


def test_rows_of_ones_own_choice_and_skipped_rows_do_not_hasten_the_stop(db):
    one, easy = search(db), np.flatnonzero(Y == 0)[:260]
    one.answer([*easy, KNOWN[0]], [*Y[easy], 1])
    assert one.status().relevant_left == 39
    one.skip(one.ask(29))
    one.answer(asked := one.ask(10), Y[asked])
    assert (one.status().relevant_left, one.status().should_stop) == (29, False)
    assert "counts as a relevant row" in str(one.status())


def test_passed_over_rows_count_until_they_are_read_or_have_had_their_chance(db):
    (one := search(db)).answer(KNOWN, Y[KNOWN])
    one.ask(29)
    one.answer(asked := one.ask(250), Y[asked])
    for step in (one.release, lambda: one.ask(29), one.release):
        step()
        assert one.status().relevant_left >= 29


def test_released_rows_do_not_hold_up_the_stop_for_good(db):
    one = search(db)
    one.ask(50)
    one.release()
    one.answer(KNOWN, Y[KNOWN])
    one.answer(asked := one.ask(200), Y[asked])
    assert (one.status(recall=0.8).should_stop, one.status().notes) == (True, [])


def test_a_search_for_another_class_starts_its_test_again(db):
    (one := search(db)).answer(KNOWN, Y[KNOWN])
    one.answer(asked := one.ask(200), Y[asked])
    assert search(db, positive=1).status() == one.status()
    assert search(db, positive=0).status().relevant_left == 98


def test_the_sought_class_need_not_be_among_the_first_labels(db):
    (one := search(db, positive=6)).answer([0, 1], [0, 1])
    assert (len(one.ask(3)), one.status().n_relevant) == (3, 0)


@pytest.mark.parametrize("label", [0, -1, 1, "no", "yes"])
def test_with_one_class_so_far_the_status_is_true(db, label):
    one = search(db)
    for _ in range(2):
        one.answer(one.ask(10), [label] * 10)
    status = one.status()
    assert (status.n_relevant, status.should_stop) == (20 * (label in (1, "yes")), False)
    assert status.relevant_left == relevant_left([label in (1, "yes")] * 20, 300)


def test_the_sought_class_is_never_guessed_and_follows_a_renaming(db):
    with pytest.raises(ValueError, match=r"not clear which .* positive="):
        search(db, classes=["fine", "fraud"])
    with pytest.raises(ValueError, match="Did you mean 'fraud'"):
        search(db, classes=["fine", "fraud"], positive="fraut")
    one = search(db, classes=["fine", "fraud"], positive="fraud")
    one.answer(KNOWN, ["fraud", "fine"])
    one.rename_class("fraud", "theft")
    assert (one.status().n_relevant, Y[one.ask(10)].sum()) == (1, 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "find"}, '"regress" or "search"'),
        ({"positive": 1}, "Only a search"),
        ({"task": "search", "words": "far away"}, "must be texts"),
    ],
)
def test_bad_settings_are_named(db, options, message):
    with pytest.raises(ValueError, match=message):
        qk.Campaign(db, learner(), X, **options)
