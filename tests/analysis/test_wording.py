"""How durations and money are written, and how a typed price keeps its currency."""

import pytest

from runner.analysis import wording
from runner.prices import read_price


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (0.0221, "22.1 ms"),
        (14.44, "14.4 s"),
        (99.9, "99.9 s"),
        (99.96, "1 min 40 s"),
        (179.6, "3 min"),
        (394, "6 min 34 s"),
        (1199.7, "20 min"),
        (2345, "39 min"),
        (3590, "1 h"),
        (4044, "1 h 7 min"),
        (33000, "9 h 10 min"),
        (172790, "2 days"),
        (275000, "3 days 4 h"),
    ],
)
def test_a_duration_is_written_as_people_say_it(seconds, text):
    assert wording.seconds(seconds) == text


@pytest.mark.parametrize(
    ("value", "currency", "text"),
    [
        (4.4712, "$", "$4.47"),
        (12.5, "€", "€12.50"),
        (0.526, "$", "$0.526"),
        (0.3, "", "0.30"),
        (0.002251, "$", "$0.00225"),
        (1200.4, "EUR", "1,200 EUR"),
        (0, "$", "$0.00"),
    ],
)
def test_money_has_its_sign(value, currency, text):
    assert wording.money(value, currency) == text


def test_a_cost_ratio_is_written_as_a_saving():
    written = [wording.cost_change(ratio) for ratio in (0.83, 1.001, 1.4, 3.2, 0.001, 0)]
    assert written == [
        *("17% cheaper", "the same cost", "40% more expensive", "3.20x the cost"),
        *("over 99% cheaper", "free"),
    ]


@pytest.mark.parametrize(
    ("text", "currency"),
    [("0.5", ""), ("$0.5", "$"), ("0.5€", "€"), ("0.5 EUR", "EUR"), ("R$ .5", "R$"), ("5e-1", "")],
)
def test_a_price_remembers_its_currency(text, currency):
    price = read_price(text)
    assert (price, price.currency) == (0.5, currency)
    assert read_price(str(price)).currency == currency


@pytest.mark.parametrize("text", ["", "$", "-1", "$-1", "nan", "INF", "$1€", "5%", "bash.5", "1,5"])
def test_other_text_is_no_price(text):
    assert read_price(text) is None


@pytest.mark.parametrize(
    ("part", "whole", "text"),
    [(1076, 1389, "18 min"), (1076, 1100, "17 min 56 s"), (70, 1389, "70.0 s")],
)
def test_a_saving_is_not_written_more_exactly_than_the_time_that_it_comes_from(part, whole, text):
    assert wording.difference(part, whole) == text
