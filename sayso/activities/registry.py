"""The families of activities that a worker serves."""

from sayso.activities.base import Activities
from sayso.activities.model import Model
from sayso.activities.notify import Notify
from sayso.activities.outside import Outside
from sayso.activities.recording import Recording
from sayso.activities.review import Review
from sayso.activities.tools import Tools

FAMILIES: list[type[Activities]] = [Model, Notify, Outside, Recording, Review, Tools]
