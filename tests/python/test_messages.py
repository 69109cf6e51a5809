"""What a person reads: errors, and what a notebook shows."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import fusile as fu

X = fu.ones((2, 3))


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda: X + fu.ones(4), "(2, 3) and (4,)"),
        (lambda: X[0, 0, 0], "3 axes"),
        (lambda: fu.random.normal(X), "fu.random.key"),
        (lambda: fu.sum(2.0), "fu.asarray"),
        (lambda: X + X.to_device("check"), ".to_device(device)"),
        (lambda: fu.vmap(fu.add)(X, X.T), "None in in_axes"),
        (lambda: fu.jit(lambda x: x if x > 0 else -x)(X[0, 0]), "fu.where, fu.cond"),
        (lambda: fu.export(lambda x: range(x.shape[0]), fu.Spec((fu.Dim("n"),))), "x.shape[0]"),
        (lambda: fu.eval(fu.take(X, fu.asarray([9]), axis=0)), "9"),
    ],
)
def test_an_error_has_the_line_and_pythons_spelling(mistake, remedy):
    with pytest.raises((ValueError, TypeError, IndexError)) as caught:
        mistake()
    message = str(caught.value)
    assert remedy in message and "::" not in message
    assert message.count(f"test_messages.py:{mistake.__code__.co_firstlineno}") == 1


def test_each_spelling_is_of_a_message_that_the_library_has():
    """So a message that is reworded does not fall back to C++'s spelling unseen."""
    root = Path(__file__).resolve().parents[2]
    table = (root / "bindings/python/native/spelling.cpp").read_text()
    sources = "".join(path.read_text() for path in (root / "src").rglob("*.cpp"))
    messages = re.sub(r'"\s+"', "", sources)
    spellings = re.findall(r'^    \{"(.*?)",', table, re.MULTILINE)
    assert spellings and [each for each in spellings if each not in messages] == []


def rows_of(shown):
    table = ElementTree.fromstring(shown._repr_html_())
    return table.findtext("caption"), [[cell.text for cell in row] for row in table.iter("tr")]


def test_a_matrix_is_a_table_of_its_corners(device):
    caption, rows = rows_of(fu.reshape(fu.arange(3000, dtype=fu.int32), (1000, 3)).T)
    assert caption == f"int32, shape (3, 1000), on {device}"
    assert rows[0] == [None, *"01234…", "995", "996", "997", "998", "999"]
    assert rows[3][:3] == ["2", "2", "5"] and rows[3][-1] == "2999" and len(rows) == 4
    assert rows_of(fu.ones((30, 1), dtype=fu.bool))[1][5:8] == [
        ["4", "True"],
        ["…", "…"],
        ["25", "True"],
    ]
    assert rows_of(fu.asarray([0.1, np.nan]))[1][1] == [None, "0.1", "nan"]


def test_other_arrays_show_their_text():
    shown = [x._repr_html_() for x in (fu.ones(()), fu.ones(0), fu.ones((1, 2, 3)))]
    fu.jit(lambda x: shown.append(x._repr_html_()))(X)
    assert shown == [None] * 4


def test_reports_show_as_they_print():
    explanation = fu.explain(fu.exp, X)
    assert repr(explanation) == str(explanation) and "\n" in explanation

    scope = {"fu": fu}
    exec(compile("def f(x): return fu.sum(x * x)", "<cell & 1>", "exec"), scope)
    profile = fu.profile(scope["f"], X)
    assert repr(profile) == str(profile) and "GB/s" in str(profile)
    _, (head, row) = rows_of(profile)
    shown = dict(zip(head, row, strict=True))
    assert (shown["line"], shown["calls"], shown["share"]) == ("<cell & 1>:1", "1", "100.0%")
    assert fu.profile(lambda: None)._repr_html_() is None
