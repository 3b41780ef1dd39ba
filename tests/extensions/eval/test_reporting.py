"""The statistics, the advice and the page. Expected figures are from statsmodels and SciPy."""

import random
import re
from fractions import Fraction
from html.parser import HTMLParser

import pytest

from extensions.eval.reporting.advice import advice
from extensions.eval.reporting.page import page
from extensions.eval.reporting.results import Results
from extensions.eval.reporting.statistics import interval, paired_p_value
from extensions.eval.reporting.table import text_report
from extensions.eval.running.records import Limits, Plan, Trial, Variant

STATES = {"+": "passed", "-": "failed", "!": "error"}


def results(title="a task", **models):
    """Each model has the cost of a trial (None if unknown), and a word of marks for each case."""
    trials = [
        Trial(
            case=f"{case:08x}",
            model=model,
            variant="",
            number=number,
            state=STATES[mark],
            reason=title,
            cost=cost or 0,
            unpriced=cost is None,
        )
        for model, (cost, marks) in models.items()
        for case, tries in enumerate(marks.split())
        for number, mark in enumerate(tries, 1)
    ]
    plan = Plan(
        key="",
        models=list(models),
        variants=[Variant()],
        cases={x.case: title for x in trials},
        repeat=max(x.number for x in trials),
        limits=Limits(None, 1, 1),
    )
    return Results(plan, trials)


@pytest.mark.parametrize(
    ("passed", "cases", "expected"),
    [(0, 5, (0, 0.434482)), (7, 10, (0.396778, 0.892209)), (50, 50, (0.928652, 1))],
)
def test_the_interval_is_wilsons(passed, cases, expected):
    assert interval(passed / cases, cases) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ("", 1),
        ("1 1 1 1 1 1 0", 0.03125),
        ("1 1 1 1 1 1 1 1 -1 -1", 0.109375),
        ("1/3 2/3 1 -1/3 1/2", 0.1875),
    ],
)
def test_the_comparison_is_an_exact_paired_test(differences, expected):
    assert paired_p_value(map(Fraction, differences.split())) == pytest.approx(expected)


def test_the_interval_covers_the_truth_when_tries_of_a_case_agree():
    chance = random.Random(1)
    covered = 0
    for _ in range(300):
        skills = [chance.betavariate(0.3, 0.2) for _ in range(12)]
        marks = " ".join("".join("-+"[chance.random() < x] for _ in range(5)) for x in skills)
        low, high = results(a=(1, marks)).rows[0].interval
        covered += low <= 0.6 <= high
    assert covered / 300 >= 0.95


def test_repeats_do_not_make_few_cases_enough():
    few = results(a=(1, "++++++++++ " * 3), b=(1, "---------- " * 3))
    enough = results(a=(1, "+ " * 6), b=(1, "- " * 6))

    assert advice(few)[0].startswith("Too few cases to tell a from b")
    assert advice(enough)[0] == "a beats b: they differ on 6 of 6 cases (p = 0.031)."
    assert "from 44% to 100%" in advice(results(a=(1, "+++++ " * 3)))[0]


def test_each_case_weighs_the_same_and_errors_weigh_nothing():
    [row] = results(a=(2, "++++ -!!! !!!!")).rows

    assert (row.cases, row.passed, row.rate, row.cost, row.cost_per_solved) == (2, 1, 0.5, 24, 4)


@pytest.mark.parametrize(
    ("cheap", "expected"),
    [
        (
            (1, "+ + + -"),
            "--ladder cheap,dear. It would have passed 100% of 4 cases at $3.50",
        ),
        ((6, "+ - - -"), "--model dear, which passed 100% of 4 cases at $10.00"),
        ((1, "+ + + +"), "--model cheap,"),
        ((None, "+ + + -"), "No --ladder is suggested"),
    ],
)
def test_a_ladder_is_suggested_only_if_it_pays(cheap, expected):
    assert expected in advice(results(dear=(10, "+ + + +"), cheap=cheap))[-1]


def test_an_unknown_cost_is_not_shown_as_free():
    unknown = results(a=(None, "+ -"))

    assert unknown.rows[0].as_json()["cost"] is None
    assert "unknown cost" in text_report(unknown)
    assert "<svg" not in page("run", unknown)


def test_the_page_keeps_text_as_text_and_loads_nothing():
    text = '"><script src=//x></script><img src=x>'
    html = page("run", results(text, **{text: (1, "+ !"), "b": (0, "- +")}))
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(html)

    assert not {"script", "img", "src", "href", "link"} & set(tags)
    assert "svg" in tags
    assert "&lt;script src=//x&gt;" in html


def test_dearer_is_to_the_right_and_better_is_up():
    html = page("run", results(a=(0.01, "+ -"), b=(5, "+ +"), c=(0.01, "+ -")))
    a, b, c = [tuple(map(float, x)) for x in re.findall(r'"number" x="(\S+)" y="(\S+)"', html)]

    assert b[0] > a[0]
    assert b[1] < a[1]
    assert c != a
