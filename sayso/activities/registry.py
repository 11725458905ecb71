"""The families of activities that a worker serves."""

from sayso.activities.base import Activities
from sayso.activities.model import Model
from sayso.activities.recording import Recording
from sayso.activities.review import Review
from sayso.activities.tools import Tools

FAMILIES: list[type[Activities]] = [Model, Recording, Review, Tools]
