"""Pydantic AI takes the model as it is."""

from pydantic_ai.models import Model


def stand_in(model: Model) -> Model:
    return model
