"""The size of a closed population, from lists or occasions that each catch a part of it."""

from multiway.models.recapture.entry import recapture
from multiway.models.recapture.fit import RecaptureFit
from multiway.models.recapture.histories import tabulate_lists
from multiway.models.recapture.ranking import RecaptureRanking

__all__ = ["RecaptureFit", "RecaptureRanking", "recapture", "tabulate_lists"]
