"""Models as a user would write them."""

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from torch import nn


def squashed(x):
    return np.tanh(x / 10)


svc = make_pipeline(StandardScaler(), SVC())
with_function = make_pipeline(FunctionTransformer(squashed), StandardScaler(), SVC(C=2))


class Small(nn.Module):
    def __init__(self, n_inputs, n_outputs, hidden=16):
        super().__init__()
        layers = nn.Linear(n_inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Dropout(0.2)
        self.layers = nn.Sequential(nn.Flatten(), *layers, nn.Linear(hidden, n_outputs))

    def forward(self, x):
        return self.layers(x)


class Shallow(nn.Module):
    """As EEG networks are written: optional sizes, a view, a weight that is constrained in place, a lazy layer."""

    def __init__(self, n_chans=None, n_outputs=None, n_times=None, sfreq=None):
        super().__init__()
        self.filters, self.norm = nn.Conv2d(1, 8, (n_chans, 9)), nn.BatchNorm2d(8)
        self.pool, self.drop, self.last = nn.AvgPool2d((1, 14)), nn.Dropout(0.25), nn.LazyLinear(n_outputs)

    def forward(self, x):
        self.filters.weight.data = self.filters.weight.data.renorm(2, 0, 2.0)
        power = self.pool(self.norm(self.filters(x[:, None])).square()).clamp(min=1e-6).log()
        return self.last(self.drop(power).view(x.shape[0], -1))
