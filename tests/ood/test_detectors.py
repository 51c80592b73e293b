import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import special, stats
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_curve

from autobayes import Activations, InputError
from autobayes.data.pixels import PixelScale
from autobayes.data.schema import Schema
from autobayes.ood import metrics
from autobayes.ood.detectors import Chain
from autobayes.ood.images import converted
from autobayes.tasks.classification.charts import calibration_error

rng = np.random.default_rng(0)
BANK, NEW, LABELS = rng.gamma(2, size=(120, 6)), rng.gamma(3, size=(15, 6)), np.arange(120) % 3
WEIGHT, BIAS, OTHERS = rng.normal(size=(3, 6)), rng.normal(size=3), rng.dirichlet([1] * 3, (15, 4))


def scores(name, bank=BANK, new=NEW):
    weight, bias, others = (torch.tensor(a).float() for a in (WEIGHT, BIAS, OTHERS))
    chain = Chain.parse(name)
    state = chain.fit(Activations(torch.tensor(bank).float(), weight, bias), torch.tensor(LABELS[: len(bank)]))
    return chain.score(Activations(torch.tensor(new).float(), weight, bias, others=others.clone), state).numpy()


def by_hand(name, bank, new):
    logits = new @ WEIGHT.T + BIAS
    opinions = np.concatenate([special.softmax(logits, 1)[:, None], OTHERS], 1)
    means = np.stack([bank[c == LABELS].mean(0) for c in range(3)])
    precision = np.linalg.inv(np.cov((bank - means[LABELS]).T, bias=True))
    return {
        "msp": -special.softmax(logits, 1).max(1),
        "energy": -special.logsumexp(logits, 1),
        "entropy": stats.entropy(opinions.mean(1), axis=1),
        "disagreement": stats.entropy(opinions, opinions.mean(1, keepdims=True), axis=2).mean(1),
        "knn": np.sort(2 * cdist(new, bank, "cosine"))[:, 49] ** 0.5,
        "mahalanobis": cdist(new, means, "mahalanobis", VI=precision).min(1) ** 2,
    }[name]


@pytest.mark.parametrize("name", ["msp", "energy", "entropy", "disagreement", "knn", "mahalanobis"])
def test_scores_match_their_definitions_alone_and_after_react(name):
    np.testing.assert_allclose(scores(name), by_hand(name, BANK, NEW), rtol=1e-3)
    ceiling = np.percentile(BANK, 90)
    np.testing.assert_allclose(
        scores(f"react+{name}"), by_hand(name, BANK.clip(max=ceiling), NEW.clip(max=ceiling)), rtol=1e-3
    )


def test_k_is_clamped_and_zero_features_give_no_nan():
    np.testing.assert_allclose(scores("knn", BANK[:20]), (2 * cdist(NEW, BANK[:20], "cosine")).max(1) ** 0.5, rtol=1e-4)
    np.testing.assert_allclose(scores("knn:k=1", new=0 * NEW), 1, rtol=1e-5)
    assert all(np.isfinite(scores(name, 0 * BANK, 0 * NEW)).all() for name in ("knn", "mahalanobis", "layerwise"))


@pytest.mark.parametrize(
    ("name", "message"), [("knn:k=0", "k cannot be"), ("knn:j=1", "no option 'j'"), ("knn+react", "as in react.knn")]
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        Chain.parse(name)


@given(*[st.lists(st.integers(0, 12), min_size=1, max_size=70).map(np.float32)] * 2)
def test_metrics_match_counting_pairs_and_the_roc_curve(usual, unusual):
    assert metrics.auroc(usual, unusual) == pytest.approx((np.sign(unusual[:, None] - usual).mean() + 1) / 2, abs=1e-6)
    false, true, _ = roc_curve([1] * len(usual) + [0] * len(unusual), -np.r_[usual, unusual], drop_intermediate=False)
    assert metrics.fpr95(usual, unusual) == pytest.approx(false[np.argmax(true >= 0.95)])
    precisions = [(usual <= v).sum() / ((usual <= v).sum() + (unusual <= v).sum()) for v in usual]
    assert metrics.auin(usual, unusual) == pytest.approx(np.mean(precisions))


def test_the_calibration_error_weights_bins_by_their_rows():
    confidence, is_right = np.array([0.9, 0.9, 0.9, 0.5]), np.array([True, True, False, True])
    assert calibration_error(confidence, is_right) == pytest.approx(0.75 * (0.9 - 2 / 3) + 0.25 * 0.5)


def test_foreign_images_take_the_models_size_channels_and_scale():
    colour = np.random.default_rng(0).integers(256, size=(2, 20, 24, 3), dtype=np.uint8)
    expected = np.stack([Image.fromarray(image).convert("L").resize((12, 10), Image.BILINEAR) for image in colour])
    grey = Schema(modality="image", given_shape=(10, 12), pixels=PixelScale(black=0, white=1))
    for form in (colour, colour / 255, colour.transpose(0, 3, 1, 2).astype(float)):
        np.testing.assert_allclose(converted(form, grey), expected / 255, atol=1.5 / 255)
    back = converted(
        expected / expected.max(),
        Schema(modality="image", given_shape=(3, 10, 12), pixels=PixelScale(black=0, white=255)),
    )
    np.testing.assert_allclose(back, np.stack([255 * (expected / expected.max())] * 3, 1), rtol=1e-5)
    with pytest.raises(InputError, match="reads images"):
        converted(np.ones((3, 4)), grey)
