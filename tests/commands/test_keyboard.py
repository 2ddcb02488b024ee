"""`querykit label` in a real pseudo-terminal."""

import re
import signal

import pandas as pd
import pytest
from terminal import Terminal
from tickets import BY_TEXT, TRUTH

from querykit.campaign import FileCampaign

TAB, ENTER, UNDO, NEW, DOWN, CLEAR = "\t", "\r", "\x1a", "\x0e", "\x1b[B", "\x15"


def stored(path="tickets.querykit"):
    return FileCampaign(path, refit=False)


@pytest.mark.slow
def test_a_sitting_that_is_killed_loses_nothing():
    command = "label tickets.csv --classes billing,bug,other --features tfidf --by Ann"
    with Terminal(command) as terminal:
        seen = [terminal.wait_for_row(0)]
        assert BY_TEXT[terminal.lines[1]] == TRUTH[seen[0]]
        key = re.search(r"(\d)  bug", terminal.text)[1]
        for count, keys in enumerate([key, "OT" + ENTER, "praise" + NEW, DOWN * 2 + ENTER], 1):
            second = terminal.choices()[1]
            terminal.send(keys)
            seen.append(terminal.wait_for_row(count))
        terminal.send("zzz" + ENTER)
        terminal.wait_for("No class has that name")
        terminal.send(TAB)
        terminal.wait_for("Skipped")
        terminal.send(UNDO)
        terminal.wait_for(f"(?s)id {seen[4]}.*Taken back")
        terminal.send("1")
        terminal.wait_for_row(5)
        terminal.send(UNDO)
        assert terminal.wait_for_row(4) == seen[4]
        terminal.send(TAB)
        terminal.wait_for("Skipped")
        terminal.child.kill(signal.SIGKILL)
    status = stored().status()
    assert stored().labels().to_dict() == dict(
        zip(seen, ["bug", "other", "praise", second], strict=False)
    )
    assert (status.skipped, status.pending, status.labelers) == ([seen[4]], [], {"Ann": 4})
    with Terminal("label tickets.querykit") as terminal:
        assert terminal.wait_for_row(4) not in seen
        assert "4 labelled" in terminal.quit()


def test_control_characters_are_shown_and_a_digit_is_its_own_class():
    texts = ["a\x1b]0;title\x07\x1b[2Jb\x9b\u202e", "long " * 900 + "end"]
    pd.DataFrame({"text": texts}).to_csv("odd.csv", index=False)
    with Terminal("label odd.csv --classes 5,1,3 --features tfidf") as terminal:
        for count in range(2):
            if terminal.wait_for_row(count) == "0":
                assert terminal.lines[1] == r"a\x1b]0;title\x07\x1b[2Jb\x9b\u202e"
                assert terminal.screen.title == ""
            else:
                terminal.send("\x1b[6~" * 4)
                terminal.wait_for("long\\s+end")
            terminal.send("25"[: count + 1] + "3" * (not count))
        terminal.wait_for("2 labelled, 0 pending")
    assert stored("odd.querykit").labels().tolist() == ["3", "5"]


@pytest.mark.slow
def test_the_queue_is_refilled_while_one_types_faster_than_the_model_trains(started):
    with Terminal(f"label {started}") as terminal:
        for count in range(70):
            terminal.send(TRUTH[terminal.wait_for_row(count)] + ENTER)
        terminal.wait_for_row(70)
        assert "%" in terminal.text
        terminal.quit()
    labels = stored().labels()
    assert labels.to_dict() == {id_: TRUTH[id_] for id_ in labels.index}


@pytest.mark.slow
def test_numbers_are_typed_and_what_is_none_is_refused():
    pd.DataFrame({"size": range(20, 60), "floor": [1, 2] * 20}).to_csv("flats.csv", index=False)
    # So that the model suggests a number from the first row on.
    FileCampaign("flats.csv", task="regress").answer([0, 20, 39], [1, 2, 3])
    with Terminal("label flats.querykit") as terminal:
        seen = [terminal.wait_for_row(3)]
        for keys, note in [("", "Type a number first"), ("1,234", "may be 1.234 or 1234")]:
            terminal.send(keys + ENTER)
            terminal.wait_for(note)
        terminal.send(CLEAR + "12 kg" + ENTER)
        terminal.wait_for("Leave out 'kg'")
        for count, keys in enumerate([CLEAR + "3,5", "-1", "0", "99"], 4):
            terminal.send(keys + ENTER)
            seen.append(terminal.wait_for_row(count))
        terminal.send(UNDO)
        assert terminal.wait_for_row(6) == seen[3]
        suggested = terminal.wait_for(r"suggests (\S+)\. ")[1]
        terminal.send(DOWN + ENTER)
        terminal.wait_for_row(7)
        assert "7 labelled" in terminal.quit()
    labels = stored("flats.querykit").labels().iloc[3:]
    assert labels.to_dict() == dict(
        zip(map(int, seen), [3.5, -1, 0, float(suggested)], strict=False)
    )


@pytest.mark.slow
def test_several_labels_are_ticked_and_none_of_them_is_no_skip():
    command = "label tickets.csv --task multilabel --classes billing,bug,other --features tfidf"
    with Terminal(command) as terminal:
        seen = [terminal.wait_for_row(0)]
        terminal.send(ENTER)
        terminal.wait_for("Tick some classes")
        terminal.send("0123" + "2")
        terminal.wait_for(r"(?s)\[ \] \(none of them\).*\[x\] billing.*\[ \] bug.*\[x\] other")
        answers = ["", "10", "BU" + ENTER + "new one" + NEW, DOWN + " ", "bill" + ENTER]
        for count, keys in enumerate(answers, 1):
            terminal.send(keys + ENTER)
            seen.append(terminal.wait_for_row(count))
        terminal.send(UNDO)
        terminal.wait_for_row(4)
        terminal.send("1" + TAB)
        terminal.wait_for("Skipped")
        assert "[x]" not in terminal.text
        assert "4 labelled" in terminal.quit()
    sets = [{"billing", "other"}, set(), {"bug", "new one"}, set()]
    assert stored().labels().to_dict() == dict(zip(seen, sets, strict=False))
    assert stored().status().skipped == [seen[4]]
