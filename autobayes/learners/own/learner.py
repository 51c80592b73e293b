"""What the learners of users' own models share."""

import sys

from autobayes.learners.learner import Learner


class OwnLearner(Learner):
    """The user's model gets every labelled row, unscaled, and runs only where it is given."""

    on_request = True
    scaled = False
    modalities = ("table", "signal", "image")

    @property
    def runs_users_code(self) -> bool:
        return True

    @property
    def most_rows(self) -> int:
        return sys.maxsize
