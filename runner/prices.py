"""Prices as people type them: `0.35`, `$0.35`, `0.35 EUR`."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

from runner.errors import UsageError

RENT_CURRENCY = "$"  # SkyPilot quotes every cloud in US dollars.
_SIGN = r"[A-Z]{3}|[A-Z]{0,2}[^\w\s.+-]"
_SIGNED = re.compile(rf"({_SIGN})? ?(.*?) ?({_SIGN})?")
_SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}


class Price(float):
    """A number that remembers the currency which was typed with it."""

    currency: str = ""

    def __str__(self) -> str:
        return with_currency(str(float(self)), self.currency).replace(" ", "")


def read_price(text: str) -> Price | None:
    """Returns None unless the text is a number of 0 or more, with at most one currency."""
    before, digits, after = match.groups("") if (match := _SIGNED.fullmatch(text)) else ("",) * 3
    sign = before or after
    if (before and after) or not (_is_code(sign) or _is_symbol(sign) or not sign):
        return None
    with suppress(ValueError):
        if 0 <= (price := Price(digits)) < math.inf:
            price.currency = sign
            return price
    return None


def currency_of(price: float | None) -> str | None:
    return price.currency or None if isinstance(price, Price) else None


def one_currency(currencies: Iterable[str | None]) -> str:
    """Returns the currency of all prices, or "". A plain number has that of the others."""
    distinct = {_SAME_CURRENCY.get(sign, sign): sign for sign in currencies if sign}
    if len(distinct) > 1:
        raise UsageError(
            f"the prices are in different currencies: {' and '.join(distinct.values())}",
            "Give every target a price in the same currency, with --price TARGET=PER_HOUR.",
        )
    return next(iter(distinct.values()), "")


def with_currency(digits: str, currency: str) -> str:
    return f"{digits} {currency}" if _is_code(currency) else currency + digits


def _is_code(sign: str) -> bool:
    return sign.isalpha()


def _is_symbol(sign: str) -> bool:
    return bool(sign) and unicodedata.category(sign[-1]) == "Sc"
