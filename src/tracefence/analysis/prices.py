"""What tokens cost: by the user's own prices, or else by those that genai-prices ships. It stays offline."""

from collections.abc import Iterable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from tracefence.events.times import microseconds
from tracefence.settings.analysis import Price
from tracefence.store.scan import PRICE_TIER
from tracefence.store.source import Spend
from tracefence.traces.span import Span

# A model on one's own machine may share its name with a hosted one, but not its price.
_SELF_HOSTED = ("ollama", "huggingface", "llamacpp", "vllm")


class Cost(NamedTuple):
    """US dollars. An unknown price is not 0: `known` leaves out the `unpriced_calls`."""

    known: float
    unpriced_calls: int

    @property
    def total(self) -> float | None:
        return None if self.unpriced_calls else self.known


class Prices:
    def __init__(self, own: dict[str, Price]) -> None:
        self._own = own

    def cost(self, spends: Iterable[Spend]) -> Cost:
        dollars, unpriced = 0.0, 0
        for spend in spends:
            usage = spend.usage
            if usage and not usage.total:
                continue  # a reply from the cache
            if (
                usage is None
                or (price := self._price(spend, (usage.input // spend.calls - 1) // PRICE_TIER)) is None
            ):
                unpriced += spend.calls
                continue
            dollars += max(usage.input - usage.cached - usage.cache_write, 0) * price.input
            dollars += usage.cached * (price.input if price.cached is None else price.cached)
            dollars += usage.cache_write * (price.input if price.cache_write is None else price.cache_write)
            dollars += usage.output * price.output
        return Cost(round(dollars / 1e6, 9), unpriced)

    def cost_of(self, spans: Iterable[Span]) -> Cost:
        return self.cost(
            Spend(
                span.title,
                span.field("provider") or "",
                microseconds(span.start_ts),
                1,
                span.field("token_usage"),
            )
            for span in spans
            if not span.replayed
            and (span.field("token_usage") or (span.kind, span.status) == ("llm", "success"))
        )

    def _price(self, spend: Spend, tier: int) -> Price | None:
        if own := self._own.get(spend.model):
            return own
        for pattern, price in self._own.items():
            if fnmatchcase(spend.model, pattern):
                return price
        return _listed_price(spend.model, spend.provider, spend.time // 900_000_000, max(tier, 0))


@lru_cache(maxsize=4096)
def _listed_price(model: str, provider: str, quarter_hour: int, tier: int) -> Price | None:
    listing = _listing(model, provider)
    if listing is None:
        return None
    prices = listing.get_prices(datetime.fromtimestamp(quarter_hour * 900, UTC))
    if (id(prices), tier) not in _rates:
        _rates[id(prices), tier] = _measure_rates(prices, tier)
    return _rates[id(prices), tier]


_rates: dict[tuple[int, int], Price] = {}


def _measure_rates(prices: Any, tier: int) -> Price:
    """Within a tier the price is linear, so four of the library's slow sums serve for all calls."""
    from genai_prices import Usage

    size = tier * PRICE_TIER + PRICE_TIER // 2

    def rate(part: str, **tokens: int) -> float:
        return float(prices.calc_price(Usage(input_tokens=size, **tokens))[part]) / size * 1e6

    return Price(
        input=rate("input_price"),
        output=rate("output_price", output_tokens=size),
        cached=rate("input_price", cache_read_tokens=size),
        cache_write=rate("input_price", cache_write_tokens=size),
    )


@lru_cache(maxsize=256)
def _listing(model: str, provider: str) -> Any:
    """The client's provider may only be the protocol: ChatOpenAI also speaks to DeepSeek and Zhipu."""
    if not model or provider in _SELF_HOSTED:
        return None
    from genai_prices import Usage, calc_price

    for provider_id in dict.fromkeys((provider or None, None)):
        try:
            return calc_price(Usage(input_tokens=1), model, provider_id=provider_id).model
        except LookupError:
            continue
    return None
