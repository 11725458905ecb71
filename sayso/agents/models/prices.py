"""What a model's replies cost, by the list prices that `genai-prices` was released with."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from genai_prices import calc_price
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from sayso.agents.models.adapters import COMPATIBLE
from sayso.core.runs.run import Usage


@dataclass(frozen=True)
class ModelName:
    """What a model's price is looked up by."""

    name: str
    provider: str | None
    url: str | None = None
    """The server's address. If it is a known reseller's, that reseller's prices apply."""

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model.model_name, model._pricing_provider_stamp or model.system, model.base_url)

    @classmethod
    def of_reply(cls, reply: ModelResponse) -> Self:
        provider = reply.pricing_provider or reply.provider_name
        return cls(reply.model_name or "", provider, reply.provider_url)

    @classmethod
    def parse(cls, name: str) -> Self:
        """Read a name such as "openai:gpt-5.6"."""
        provider, colon, bare = name.partition(":")
        return cls(bare, provider) if colon else cls(name, None)

    @property
    def has_price(self) -> bool:
        return self.cost(RequestUsage(input_tokens=1, output_tokens=1)) is not None

    def cost(self, used: RequestUsage, details: Any = None) -> float | None:
        """Return dollars, or None if the price or the tokens are unknown."""
        for seller in self._sellers() if used.total_tokens else ():
            with suppress(LookupError, ValueError):
                price = calc_price(used, self.name, price_context=details, **seller)
                return float(price.total_price)
        return None

    def usage(self, used: RequestUsage, details: Any = None) -> Usage:
        """Count one reply. `details` are the provider's, which may name a tier of service."""
        return Usage(
            requests=1,
            input_tokens=used.input_tokens,
            output_tokens=used.output_tokens,
            cached_tokens=used.cache_read_tokens,
            cost_usd=self.cost(used, details) if used.cost is None else float(used.cost),
        )

    def _sellers(self) -> Iterator[dict[str, Any]]:
        if self.url:
            yield {"provider_api_url": self.url}
        # A server at a `base_url` may serve anything under a well-known name.
        if self.provider not in (None, COMPATIBLE, "scripted"):
            yield {"provider_id": self.provider}
