import io
import pickle

import numpy as np
import pandas as pd
import pytest

import autobayes
from autobayes import AutoBayesClassifier, InputError
from autobayes.data.building import Roles, build_dataset
from autobayes.data.samples import Samples
from benchmarks.links import simulated

X, Y, S, T = simulated("Y>Y", seed=1, groups=8)
OWN = slice(120)


@pytest.fixture(scope="module")
def model(tiny_space):
    x, y, s, t = simulated("Y>Y", 0)
    order = np.random.default_rng(0).permutation(len(y))
    return AutoBayesClassifier(trials=4, space=tiny_space).fit(x[order], y[order], s[order], time=t[order])


def streamed(model, x, times=None):
    stream = model.stream()
    return np.array([stream.update(row, None if times is None else times[i]) for i, row in enumerate(x)])


def test_smoothing_and_streaming_help_as_much_as_was_promised(model):
    promised = {point.scenario: point.score for point in model.summary_.adapted.curve}
    smoothed = np.mean([model.adapt(X[g == S], time=T[g == S]).score(X[g == S], Y[g == S]) for g in range(8)])
    causal = np.mean([streamed(model, X[g == S]).argmax(1) == Y[g == S] for g in range(8)])
    assert (smoothed, causal) == pytest.approx((promised["all rows, in time"], promised["a stream"]), abs=0.04)
    assert smoothed > causal > model.score(X, Y) + 0.08
    assert "Y>Y" in [finding.link for finding in model.summary_.adapted.findings]


def test_unsorted_times_are_sorted_and_other_rows_are_answered_alone(model, tmp_path):
    order = np.random.default_rng(0).permutation(120)
    hers = model.adapt(X[order], time=T[order])
    hers.save(tmp_path / "hers")
    expected = model.adapt(X[OWN], time=T[OWN]).predict_proba(X)
    np.testing.assert_allclose(autobayes.load(tmp_path / "hers").predict_proba(X), expected, atol=1e-6)
    np.testing.assert_allclose(hers.predict_proba(X[5:6]), expected[5:6], atol=1e-6)
    np.testing.assert_allclose(expected[120:], model.adapt(X[OWN]).predict_proba(X[120:]), atol=1e-6)


def test_a_gap_breaks_the_chain(model):
    other, gap = np.r_[X[:60][::-1], X[60:120]], T[OWN] + 50 * (T[OWN] >= 60)

    def later_answers(times):
        return [
            [streamed(model, x, times)[60:], model.adapt(x, time=times).predict_proba(x)[60:]] for x in (X[OWN], other)
        ]

    np.testing.assert_allclose(*later_answers(gap), atol=1e-5)
    assert not np.allclose(*later_answers(T[OWN]), atol=1e-3)


def test_rows_without_neighbours_get_the_answers_that_they_would_without_times(model, cli, tmp_path):
    for rows, times in ((X[OWN], 5 * T[OWN]), (X[OWN], np.full(120, np.nan)), (X[:1], T[:1])):
        np.testing.assert_array_equal(
            model.adapt(rows, time=times).predict_proba(X), model.adapt(rows).predict_proba(X)
        )
    model.save(tmp_path / "run")
    np.savez(tmp_path / "slow.npz", x=X, s=S, time=5 * T)
    assert "follow a gap" in cli("predict", tmp_path / "run", tmp_path / "slow.npz", "--adapt-by", "s").err
    with pytest.warns(UserWarning, match="Every step in time is a gap"):
        np.testing.assert_allclose(streamed(model, X[:20], 5 * T), model.predict_proba(X[:20]), atol=0.02)


def test_a_given_label_is_never_overruled(model):
    labels = np.where(T[OWN] % 10 == 5, (Y[OWN] + 1) % 3, np.nan)
    assert (model.adapt(X[OWN], labels, time=T[OWN]).predict(X[OWN]) == labels)[5::10].all()


def test_a_labelled_number_keeps_the_width_of_its_interval(tiny_space):
    rng = np.random.default_rng(0)
    level = rng.normal(0, 0.1, (8, 120)).cumsum(1).ravel()
    x = level[:, None] + rng.normal(size=(960, 2))
    model = autobayes.AutoBayesRegressor(trials=2, space=tiny_space).fit(x, level, S, time=T)
    hers = model.adapt(x[OWN], level[OWN], time=T[OWN])
    low, high = hers.predict_interval(x[OWN]).T
    assert hers.predictor_.group.recording and np.mean((low < level[OWN]) & (level[OWN] < high)) > 0.9


def timeline(table, **roles):
    return build_dataset(Samples(table.assign(a=X[: len(table), 0])), Roles("y", ["s"], time="t", **roles))


def test_a_file_sorted_by_class_does_not_betray_it_under_a_coarse_clock():
    data = timeline(
        pd.DataFrame({"y": Y[np.random.default_rng(0).permutation(960)], "s": S, "t": T // 8}).sort_values(
            ["s", "y", "t"]
        )
    )
    order = data.timeline.ordered(np.arange(960))
    assert np.mean(np.diff(data.y[order]) == 0) == pytest.approx(1 / 3, abs=0.06)


@pytest.mark.parametrize("window", [None, 4])
def test_recordings_that_each_start_at_zero_are_not_interleaved(window):
    t = np.where(T < 96, T, T - 96) + np.random.default_rng(0).uniform(0, 0.02, 960)
    line = timeline(pd.DataFrame({"y": T // 48 % 2, "s": S, "t": t}), window=window).timeline
    assert (np.diff(line.position) == 1).all() and (~line.links(line.position)).sum() == 16


def test_the_space_decides_which_lags_are_tried(tmp_path):
    (space := tmp_path / "space.yaml").write_text("group_graphs: [mix>Y]")
    groups = AutoBayesClassifier(trials=1, space=space).fit(X, Y, S, time=T).predictor_.manifest.groups
    assert groups.smoothing.chain is None and groups.streaming.chain is None
    space.write_text("group_graphs: [mix>Y Y>Y]")
    groups = AutoBayesClassifier(trials=1, space=space).fit(X, Y, S, time=T).predictor_.manifest.groups
    assert groups.smoothing.chain and [blueprint.nodes for blueprint in groups.blueprints] == [(), ("mix",)]
    space.write_text("group_graphs: [style>X (momnets)]")
    with pytest.raises(InputError, match="no such order"):
        AutoBayesClassifier(trials=1, space=space).fit(X, Y, S, time=T)


def test_the_command_uses_the_time_wherever_the_file_has_it(model, cli, tmp_path):
    model.save(tmp_path / "run")
    np.savez(tmp_path / "timed.npz", x=X, s=S, time=T)
    np.savez(tmp_path / "bare.npz", x=X, s=S)
    for name, time in (("timed", T[OWN]), ("bare", None)):
        written = pd.read_csv(
            io.StringIO(cli("predict", tmp_path / "run", tmp_path / f"{name}.npz", "--adapt-by", "s").out)
        )
        np.testing.assert_allclose(
            written.filter(like="p_")[OWN], model.adapt(X[OWN], time=time).predict_proba(X[OWN]), atol=1e-5
        )


def test_a_stream_follows_a_drifting_style_in_constant_memory(tiny_space):
    model = AutoBayesClassifier(trials=4, space=tiny_space).fit(*simulated("style>style", 0, rows=300))
    x, y, s, _ = simulated("style>style", 1, groups=6, rows=240)
    assert np.mean([streamed(model, x[s == g]).argmax(1) == y[s == g] for g in range(6)]) > model.score(x, y) + 0.05
    assert "style>style" in [finding.link for finding in model.summary_.adapted.findings]
    stream, sizes = model.stream(), []
    for rows in (x[:32], x[32:480]):
        list(map(stream.update, rows))
        sizes.append(
            len(pickle.dumps([value for name, value in vars(stream._follower).items() if name not in ("task", "node")]))
        )
    assert sizes[1] < 1.02 * sizes[0]


def test_time_is_refused_where_none_was_named_or_it_gives_no_order(tiny_space):
    plain = AutoBayesClassifier(trials=1, adapt=True, space=tiny_space).fit(X, Y, S)
    for call in (plain.stream, lambda: plain.adapt(X[OWN], time=T[OWN])):
        with pytest.raises(InputError, match="time"):
            call()
    doubtful = np.where(T % 2, "01/02/2024", "02/01/2024")
    for times, cause in (
        (doubtful, "day or the month first"),
        (S, "never advances"),
        (np.where(T == 3, "soon", T), "'soon' in row 4"),
    ):
        with pytest.raises(InputError, match=cause):
            AutoBayesClassifier(trials=1).fit(X, Y, S, time=times)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d %b %Y"])
@pytest.mark.parametrize("days", [10, 60])
def test_every_spelling_of_a_date_gives_the_same_timeline(spelling, days):
    day = np.tile(np.delete(np.arange(days + 3), [4, 5, 6]), 4)
    when = (pd.Timestamp("2024-02-01") + pd.to_timedelta(day, "D")).strftime(spelling)
    table = pd.DataFrame({"a": X[: len(day), 0], "state": Y[: len(day)], "person": np.arange(4).repeat(days)})
    timeline = build_dataset(Samples(table.assign(when=when)), Roles("state", ["person"], time="when")).timeline
    assert timeline.position.tolist() == list(range(len(day)))
    assert set(day[~timeline.links(timeline.position)]) == {0, 7}


def long_table(seed, groups=8):
    """States of uneven lengths, each of which raises its own channel a little."""
    rng = np.random.default_rng(seed)
    state = np.concatenate([np.repeat(np.arange(20) % 2, rng.integers(60, 140, 20))[:1200] for _ in range(groups)])
    table = pd.DataFrame(rng.normal(size=(len(state), 2)) + 0.3 * np.eye(2)[state], columns=["ax", "ay"])
    when = pd.Timestamp("2024-03-01") + pd.to_timedelta(table.index % 1200, "s")
    return table.assign(state=state, person=table.index // 1200, when=when)


def test_windows_do_not_betray_a_change_of_label_but_do_break_at_a_gap():
    table = long_table(0, groups=2).drop(range(500, 600)).sample(frac=1, random_state=0)
    data = build_dataset(Samples(table), Roles("state", ["person"], window=25, stride=5, time="when"))
    order = data.timeline.ordered(np.arange(len(data.y)))
    assert (~data.timeline.links(order)).sum() == 3 and np.count_nonzero(np.diff(data.y[order])) > 15


def test_a_stream_cuts_raw_samples_into_the_models_windows(tiny_space, cli, tmp_path):
    long_table(0).to_csv(tmp_path / "long.csv", index=False)
    options = [
        "--label",
        "state",
        "--nuisance",
        "person",
        "--window",
        16,
        "--stride",
        8,
        "--time",
        "when",
        "--trials",
        2,
    ]
    assert cli("search", tmp_path / "long.csv", *options, "--space", tiny_space, "--out", tmp_path / "run").status == 0
    model, raw = autobayes.load(tmp_path / "run"), long_table(1, groups=1)[["ay", "ax"]][:80]
    by_window = streamed(model, [raw[["ax", "ay"]].to_numpy()[i : i + 16].T for i in range(0, 65, 8)])
    stream = model.stream()
    by_sample = [stream.update(row) for row in raw.to_dict("records")]
    assert by_sample[:15] == [None] * 15
    np.testing.assert_allclose(by_sample[15::8], by_window, atol=1e-5)
    np.testing.assert_allclose(model.stream().update(raw), by_window[-1], atol=1e-5)

    table, stream = long_table(1, groups=1)[:81], model.stream()
    packets = [stream.update(raw[i : i + 5], time=str(table["when"][i])) for i in range(0, 80, 5)]
    np.testing.assert_allclose(packets[-1], by_window[-1], atol=1e-5)
    assert stream.update(table[:1]) is None
    with pytest.raises(InputError, match="'soon'"):
        stream.update(raw[:1], time="soon")
