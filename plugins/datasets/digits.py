"""scikit-learn's digits as simulated scanners would record them. It needs no download."""

from pathlib import Path

import numpy as np

from autobayes import DataSource, Part, Samples

_SCANNERS, _TRAINING_SCANNERS = 20, 15


class ScannedDigits(DataSource):
    description = "Real 8 x 8 digits under 20 simulated scanners; the test part has 5 of them"
    credit = "Alpaydin and Kaynak, UCI, through scikit-learn"
    label = "digit"
    nuisances = ("scanner",)
    has_test_part = True

    def load(self, folder: Path, part: Part) -> Samples:
        from sklearn.datasets import load_digits

        digits = load_digits()
        rng = np.random.default_rng(0)
        scanner = rng.permutation(len(digits.target)) % _SCANNERS
        # Each scanner has its own contrast curve, gain, and streaks along rows and columns.
        gamma, gain = rng.uniform(0.6, 1.6, (2, _SCANNERS, 1, 1))
        streaks = rng.normal(0, 0.2, (_SCANNERS, 8, 1)) + rng.normal(0, 0.2, (_SCANNERS, 1, 8))
        images = gain[scanner] * (digits.images / 16) ** gamma[scanner] + streaks[scanner]
        images += rng.normal(0, 0.05, images.shape)
        kept = (scanner < _TRAINING_SCANNERS) == (part == "train")
        return Samples(images[kept].astype(np.float32), {"digit": digits.target[kept], "scanner": scanner[kept]})

    def is_present(self, folder: Path) -> bool:
        return True
