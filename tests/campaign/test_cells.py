"""A number or several labels in one cell, as people type them and as querykit writes them."""

import re
from itertools import combinations_with_replacement, product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from querykit.campaign._classes import Classes
from querykit.campaign._values import answer_text, names_in, read_answer
from querykit.datasets._label_cells import set_text, sets_in
from querykit.datasets._numbers import Notation, is_rewritten, number_text, read_number

NUMBERS = {
    3.5: [
        "3.5",
        "3,5",
        " 3,50 ",
        "+3.5",
        "'3,5",
        "35e-1",
        "3,5E+00",
        "\uff13\uff0e\uff15",
        "\u0663.\u0665",
    ],
    -1: ["-1", "\u22121", "\u20131", "'-1", "-1,0", "-1."],
    0: ["0", "-0", "0,000"],
    0.123: ["0,123", "0.123", ",123"],
    1.234: ["1.234", "1,2340", "1,234e0"],
    1234: ["1 234", "1\u00a0234", "1'234", "1,234.0", "1.234,00"],
    1234.5: ["1 234,5", "1\u202f234.5", "1.234,5", "1,234.5", "1\u2019234.5"],
    1234.567: ["1234,567", "1 234,567", "1.234,567"],
    1234567: ["1,234,567", "1.234.567", "1 234 567"],
}


def test_numbers_are_read_in_any_notation():
    for number, cells in NUMBERS.items():
        assert {cell: read_number(cell) for cell in cells} == dict.fromkeys(cells, number)


def test_what_is_no_plain_number_is_refused_with_its_cause():
    causes = {
        "may be -?[0-9.]+ or -?[0-9]+": ["1,234", "-12,500", "999,000", "'1,234"],
        "no finite number": ["nan", "NaN", "inf", "-Infinity", "∞"],
        "too large": ["1e999"],
        "percentage": ["5%", "3,5 %"],
        "Leave out": ["$5", "-$5.50", "3,5 €", "12 kg", "1.2k", "10²", "<5"],
        "date or a time": ["2024-05-03", "03.05.2024", "03. Mai", "3-May", "Mar-05", "03:05:00"],
        "not a number": ["cat", "1,23,4", "1 2", "3-5", "1/2", "½", "1_000", "True", "(5)", "=1+1"],
    }
    for cause, cells in causes.items():
        for cell in cells:
            with pytest.raises(ValueError, match=cause):
                read_number(cell)


def column(cells, named=None, **more):
    return [read_number(cell, Notation.of(cells, named, **more)) for cell in cells]


def test_the_decimal_mark_decides_only_what_could_be_either():
    assert column(["1.234", "3,5"], ",") == [1234, 3.5]
    assert column(["1,234", "1.234", "1.234,5"], ",") == [1.234, 1234, 1234.5]
    assert column(["1,234", "1.234", "3.5"], ".") == [1234, 1.234, 3.5]


@pytest.mark.parametrize("named", ".,")
def test_a_plain_decimal_mark_never_marks_thousands(named):
    assert column(["1,234", "41.482", "12.5", "3,5"], named) == [1.234, 41.482, 12.5, 3.5]
    assert column(["3,5", "41.482", "12.5"], named) == [3.5, 41.482, 12.5]


def test_a_point_may_group_only_beside_a_sign_of_decimal_commas():
    assert column(["1.234", "2.5"], has_semicolons=True) == [1.234, 2.5]
    assert column(["1.234", "17"]) == [1.234, 17]
    for cells, has_semicolons in ((["1.234", "3,5", "2.5"], False), (["1.234", "17"], True)):
        with pytest.raises(ValueError, match=r"may be 1\.234 or 1234\. Write 1\.2340 or 1234"):
            column(cells, has_semicolons=has_semicolons)
    with pytest.raises(ValueError, match=r"may be -22\.358 or -22358"):
        column(["3,5", "1,234", "-22.358"], ",")


def test_the_decimal_mark_that_an_error_offers_reads_the_whole_column_as_it_says():
    kinds, n_offers = ["1,234", "41.482", "3,5", "12.5", "1.234,5", "1,234.5"], 0
    for cells, named in product(combinations_with_replacement(kinds, 4), [None, ".", ","]):
        for at, cell in enumerate(cells):
            try:
                read_number(cell, Notation.of(cells, named))
            except ValueError as error:
                for mark, number in re.findall(
                    r'decimal="(.)" to read it as ([\d.]*\d)', str(error)
                ):
                    assert column(cells, mark)[at] == float(number)
                    n_offers += 1
    assert n_offers


@settings(max_examples=50, deadline=None)
@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(".,"))
@example(1.234, ",")
@example(-123.456, ",")
def test_a_written_number_reads_back_exactly(number, decimal):
    assert read_number(number_text(number, decimal)) == number


def test_a_spreadsheets_rounding_is_told_from_a_correction():
    for number, cell in [(1 / 3, "0.333333333"), (1 / 3, "0,333333333333333"), (1.234, "1,234")]:
        assert is_rewritten(number, cell)
    assert is_rewritten(123456789012.0, "1.23457E+11")
    for number, cell in [
        (1 / 3, "0.33"),
        (1234.0, "1,234"),
        (283.25, "283"),
        (1 / 3, "0.333333334"),
    ]:
        assert not is_rewritten(number, cell)
    assert not is_rewritten(123456789.25, "123456789")
    assert not is_rewritten(1234567.891, "1234567.9")


def sets(*names):
    return Classes(names, declared=True, task="multilabel")


def test_several_labels_are_read_with_any_separator_case_and_repeat():
    classes = sets("cat", "sea lion", "dog")
    cells = ["cat;sea lion", " Sea  Lion ; CAT;", "cat, sea lion", "cat|sea lion", "cat\nsea lion"]
    cells += ["cat;cat;sea lion", "['cat', 'sea lion']", "['cat' 'sea lion']", "'cat; sea lion"]
    cells += ["frozenset({'cat', 'sea lion'})", '"cat"; "sea lion"', "cat\uff1bsea lion"]
    for cell in cells:
        assert read_answer(cell, classes) == {"cat", "sea lion"}, cell
    for cell in ["none", "(None)", "None of them", "(none of them)", "[]", "set()"]:
        assert read_answer(cell, classes) == frozenset()


def test_a_class_may_be_called_none_or_hold_a_separator():
    classes = sets("none", "(none)", "food, drink", "food", "drink", "r;d", "x|y")
    assert read_answer("None", classes) == {"none"}
    assert read_answer("(none)", classes) == frozenset()
    assert read_answer('"(none)"', classes) == {"(none)"}
    assert read_answer("food, drink", classes) == {"food, drink"}
    assert read_answer("food; drink", classes) == {"food", "drink"}
    assert read_answer("r;d;x|y, none", classes) == {"r;d", "x|y", "none"}
    assert read_answer("1,0", sets(0, 1, 10)) == {0, 1}
    assert read_answer("1.0; 10", sets(0, 1, 10)) == {1, 10}


def test_a_cell_with_a_wrong_name_is_refused_with_a_suggestion():
    for cell, message in {
        "cat; dgo": "'dgo' is not a class. Did you mean 'dog'",
        "cat, dgo": "'dgo' is not a class. Did you mean 'dog'",
        "cat; none": "'none' beside other words",
        "cat; skip": "'skip' beside other words",
        " ; ": r"names no class. Write \(none\)",
    }.items():
        with pytest.raises(ValueError, match=message):
            read_answer(cell, sets("cat", "dog"))


ODD = ["a", "b", "a;b", "a; b", "a, b", "none", "(none)", "skip", '"a"', 'say "b"; go', "'a", "[]"]
ODD += ["-1", "=a", "a|b", "a\nb"]


@settings(max_examples=100, deadline=None)
@given(st.frozensets(st.sampled_from(ODD), max_size=4))
def test_a_written_set_reads_back_exactly(names):
    assert read_answer(answer_text(names, "multilabel"), sets(*ODD)) == names


@settings(max_examples=50, deadline=None)
@given(st.lists(st.lists(st.sampled_from(ODD), max_size=3), max_size=3))
def test_quoted_names_read_back_without_the_classes(rows):
    cells = [set_text(row, quote_all=True) for row in rows]
    assert list(map(sets_in(cells).get, cells)) == rows


def test_beside_semicolons_a_comma_separates_only_names_that_occur_elsewhere():
    assert names_in(["a, b", "b;a"]) == ["a", "b"]
    assert names_in(["a, b", "c|a", "none"]) == ["a", "b", "c"]
    assert names_in(["a, b", "c;a", "(none)"]) == ["a, b", "c", "a"]
