import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autobayes
from autobayes import AutoBayesClassifier, InputError, Samples
from autobayes.data.building import Roles, build_dataset
from autobayes.data.files import read_file
from autobayes.data.splits import make_split
from tests.helpers import dataset, people

RNG = np.random.default_rng(0)
S, TICK = np.repeat(np.arange(6), 60), np.tile(np.arange(60), 6)
Y, NOISE = TICK // 20, RNG.normal(size=360)
CLOCKS = {
    "seconds": TICK * 0.5,
    "unix time": 1.7e9 + 86400 * S + TICK / 50,
    "a countdown": 60.0 - TICK,
    "a coarse clock": TICK // 5,
    "irregular events": RNG.exponential(size=(6, 60)).cumsum(1).ravel(),
    "restarting in each session": TICK % 30 + 0.0,
    "with gaps": np.where(RNG.random(360) < 0.1, np.nan, TICK),
    "as a time of day": [f"10:{t // 7:02}:{t % 7 * 8:02}" for t in TICK],
    "as numbered trials": [f"trial_{t}" for t in TICK],
}


def warnings_of(data):
    return [note for note in data.notes if note.startswith("Warning")]


def built(x, y, s, **roles):
    return build_dataset(Samples(x, {"y": y, "s": s}), Roles("y", ["s"], **roles))


@pytest.mark.parametrize("kind", CLOCKS)
def test_a_clock_under_any_name_is_left_out_unless_it_is_kept(kind):
    frame = pd.DataFrame({"noise": NOISE, "foo": CLOCKS[kind]})
    data = built(frame, Y, S)
    np.testing.assert_array_equal(data.x[:, 0], np.float32(NOISE))
    assert data.x.shape[1] == 1 and "--keep foo" in warnings_of(data)[0]
    assert list(built(frame, Y, S, keep=["FOO"]).schema.places) == ["noise", "foo"]


@pytest.mark.parametrize("order", [RNG.permutation(360), np.argsort(TICK, kind="stable")], ids=["shuffled", "by time"])
def test_a_clock_is_found_in_any_order_of_rows(order):
    assert list(built(np.c_[NOISE, TICK / 3][order], Y[order], S[order]).schema.places) == ["0"]


@given(st.integers(0, 999))
def test_real_measurements_are_not_clocks(seed):
    rng = np.random.default_rng(seed)
    columns = {
        "a random walk": rng.normal(size=360).cumsum(),
        "a slow wave": np.sin(TICK / 9 + S),
        "a noisy trend": TICK + rng.normal(0, 2, 360),
        "decay after each rise": np.exp(-(TICK % 7) / 2) * rng.uniform(1, 2, 360) ** 0.1 + rng.normal(0, 0.05, 360),
        "an age": rng.integers(20, 80, 6)[S] + S / 7,
        "a rating": rng.integers(1, 6, 360),
        "a step with the class": 2.5 * Y + S,
    }
    assert list(built(pd.DataFrame(columns), Y, S).schema.places) == list(columns)


def test_noise_beside_a_clock_scores_at_chance_and_the_warning_comes_before_training(tiny_space, caplog):
    frame, model = pd.DataFrame({"noise": NOISE, "t": TICK * 0.5}), AutoBayesClassifier(trials=2, space=tiny_space)
    with pytest.warns(UserWarning, match="clock"), caplog.at_level(logging.INFO, "autobayes"):
        assert model.fit(frame, Y, S).estimate_.accuracy == pytest.approx(1 / 3, abs=0.08)
    assert "clock" in caplog.messages[1] and "trial   0" in caplog.messages[2]
    with pytest.warns(UserWarning, match="tell the label"):
        assert model.set_params(keep=["t"]).fit(frame, Y, S).estimate_.accuracy > 0.85


@pytest.mark.parametrize("name", ["elapsed_time", "frame", "millis", "foo"])
def test_a_clock_is_no_channel_of_a_long_table(name):
    table = pd.DataFrame({name: TICK * 20, "noise": NOISE, "y": Y, "s": S})
    assert autobayes.windows(table, 5, by=["y", "s"]).channels == ("noise",)
    assert autobayes.windows(table, 5, by=["y", "s"], keep=[name]).channels == (name, "noise")


def test_a_clock_channel_of_an_array_is_left_out():
    x = np.stack([TICK[:, None] + np.arange(8) / 8, RNG.normal(size=(360, 8))], 1)
    np.testing.assert_array_equal(built(x, Y, S).x, np.float32(x[:, 1:]))


X, LABELS, GROUPS = RNG.normal(size=(200, 20)), RNG.integers(2, size=200), np.repeat(np.arange(10), 20)
COPIED = {
    "exact": lambda x: x,
    "rounded": lambda x: x.round(3),
    "reversed": lambda x: x.reshape(10, 20, 20)[:, ::-1].reshape(200, 20),
    "in half": lambda x: np.where(np.arange(200)[:, None] % 2, x, RNG.normal(size=x.shape)),
}


@pytest.mark.parametrize("shape", [(20,), (2, 10)])
@pytest.mark.parametrize("kind", COPIED)
def test_a_recording_under_two_ids_lies_in_one_fold(kind, shape):
    arguments = np.r_[X, COPIED[kind](X)].reshape(400, *shape), np.r_[LABELS, LABELS], np.r_[GROUPS, GROUPS + 100]
    data = built(*arguments)
    assert data.nuisances[0].codes.tolist() == [*GROUPS, *GROUPS] and "100 and 0" in warnings_of(data)[0]
    assert (np.diff(make_split(data, "group", 0).fold.reshape(2, 200), axis=0) == 0).all()
    assert len(built(*arguments, keep=["copies"]).nuisances[0].levels) == 20


def test_copied_noise_scores_at_chance(tiny_space):
    with pytest.warns(UserWarning, match="copies"):
        model = AutoBayesClassifier(trials=3).fit(np.r_[X, X], np.r_[LABELS, LABELS], np.r_[GROUPS, GROUPS + 100])
    assert (model.estimate_.groups, model.estimate_.accuracy) == (10, pytest.approx(0.5, abs=0.1))


def test_one_copy_is_found_among_many_rows_and_beside_a_column_that_describes_the_group():
    s = np.arange(600_000) // 3000
    x = np.c_[np.random.default_rng(1).normal(size=(len(s), 4)), s % 7]
    x[s == 150, :4] = x[s == 3, :4]
    assert built(x, np.arange(len(s)) % 2, s).nuisances[0].aliases == {"150": "3"}


def test_stray_duplicates_are_left_out_and_two_groups_that_are_one_are_refused():
    x = X.copy()
    x[[50, 199]] = x[[0, 21]]
    for data in (built(x, LABELS, GROUPS), dataset(x, LABELS)):
        np.testing.assert_array_equal(data.x, np.float32(np.delete(x, [50, 199], 0)))
    with pytest.raises(InputError, match="No group can be held out"):
        built(np.r_[X, X], np.r_[LABELS, LABELS], np.arange(400) // 200)


@given(st.integers(0, 999), st.integers(1, 6), st.integers(2, 30), st.integers(2, 60))
def test_rows_that_repeat_by_chance_merge_nothing(seed, columns, values, groups):
    rng = np.random.default_rng(seed)
    s = np.r_[np.arange(groups), rng.integers(groups, size=300)]
    x = rng.binomial(values, rng.uniform(0.3, 0.7, (groups, columns))[s])
    data = built(x, rng.integers(2, size=len(s)), s)
    assert (len(data.nuisances[0].levels), len(data.y)) == (groups, len(s))


def test_the_suite_keeps_its_groups_and_rows_and_loses_two_clocks(real_data):
    left_out = {}
    for path in sorted((real_data / "suite").glob("*.npz")):
        with np.load(path) as file:
            x, y, s = file["x"], file["y"], file["s"]
            data = built(x, y > np.median(y) if len(np.unique(y)) > 20 else y, s)
            assert (len(data.nuisances[0].levels), len(data.y)) == (len(np.unique(s)), len(s)), path
            if data.x.shape != x.shape:
                left_out[path.stem] = [n for i, n in enumerate(file["columns"]) if str(i) not in data.schema.places]
    assert left_out == {"parkinsons_updrs": ["test_time"], "sleep_watch": ["time"]}


@pytest.mark.parametrize(
    "pair",
    [
        ("01", "1"),
        ("S001", "S1"),
        ("sub-01", "Sub_1"),
        ("P 7", "p07."),
        ("1.0", "001"),
        ("S1", "S\N{EN DASH}01\N{ZERO WIDTH SPACE}"),
    ],
)
def test_an_id_in_two_spellings_is_one_group(pair):
    x, y, _ = people(groups=3)
    ids = np.r_[np.tile(pair, 20), ["pilot"] * 40, ["S11"] * 40]
    codes = built(x, y, ids).nuisances[0].codes
    assert len(set(codes[:40])) == 1 and len(set(codes)) == 3
    assert len(built(x, y, ids, keep=["s"]).nuisances[0].levels) == 4


@pytest.mark.parametrize(
    "pair",
    [("1-11", "11-1"), ("P1", "C1"), ("S10", "S1"), ("A+", "A-"), ("1.05", "1.5"), ("1.1", "1.10"), (2**60, 2**60 + 1)],
)
def test_different_ids_stay_apart(pair):
    x, y, s = people(groups=2)
    assert len(built(x, y, np.array(pair)[s]).nuisances[0].levels) == 2


def test_evaluate_knows_a_training_group_under_any_of_its_ids(cli, tmp_path, tiny_space):
    ids = [f"S{g:03}" for g in np.r_[GROUPS, GROUPS + 100]]
    with pytest.warns(UserWarning, match="copies"):
        model = AutoBayesClassifier(trials=1, space=tiny_space, out=tmp_path / "run")
        model.fit(np.r_[X, X], np.r_[LABELS, LABELS], ids)
    np.savez(tmp_path / "new.npz", x=X[:4], y=[0, 1, 0, 1], s=["s1", "S103", "S55", "S055"])
    out = cli("evaluate", tmp_path / "run", tmp_path / "new.npz").out
    assert "trained on s s1, S103, so these are not new" in out and "Worst of 3 groups" in out


A, B, C = RNG.integers(2, size=(3, 360))
GIVEAWAYS = {
    "all but one cell": ({"a": np.r_[1 - A[0], A[1:]]}, A),
    "with a little noise": ({"a": A + RNG.normal(0, 0.01, 360)}, A),
    "many codes to a class": ({"a": [f"code {c}" for c in np.array(list("pqrstuvw"))[A + 2 * B + 4 * C]]}, B),
    "a pair, of which neither tells anything": ({"a": A, "b": B}, A ^ B),
    "three together": ({"a": A, "b": np.array(["x", "y"])[B], "c": C}, A + 2 * B + 4 * C),
}


@pytest.mark.parametrize("kind", GIVEAWAYS)
def test_columns_that_give_the_label_away_are_named(kind):
    telling, y = GIVEAWAYS[kind]
    innocent = {"noise": NOISE, "useful": y + RNG.normal(size=360)} | {
        f"flag{i}": RNG.random(360) < 0.4 for i in range(9)
    }
    (warning,) = warnings_of(built(pd.DataFrame(innocent | telling), y, S))
    assert warning.endswith(f": {', '.join(telling)}.")
    assert not warnings_of(built(pd.DataFrame(innocent), y, S))


def test_a_column_that_only_identifies_the_group_gives_nothing_away():
    s = np.arange(400) // 20
    x = np.c_[RNG.normal(size=400), RNG.permutation(20)[s]]
    assert not warnings_of(built(x, s % 2, s))


def test_a_channel_that_codes_the_label_is_named():
    table = pd.DataFrame({"noise": NOISE, "marker": 5 * Y + 1, "y": Y, "s": S})
    assert warnings_of(build_dataset(Samples(table), Roles("y", ["s"], window=4)))[0].endswith(": marker.")


def test_the_three_columns_that_make_the_class_of_a_mouse_are_named(real_data):
    (warning,) = warnings_of(build_dataset(read_file(real_data / "tables/mice_protein.csv"), Roles("class")))
    assert warning.endswith(": Genotype, Treatment, Behavior.")


def test_something_to_keep_that_is_not_there_is_refused():
    with pytest.raises(InputError, match=r"no column 'tim' to keep\. Did you mean 'time'"):
        built(pd.DataFrame({"noise": NOISE, "time": TICK}), Y, S, keep=["tim"])


def test_doses_in_a_randomised_order_are_no_clock():
    doses = np.random.default_rng(0).permuted(TICK.reshape(6, 60), axis=1).ravel()
    assert built(np.c_[NOISE, doses], Y, S).x.shape[1] == 2


def test_a_steady_drift_is_used_with_a_warning_and_a_strong_predictor_without():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"battery": 100 - TICK / 2 + rng.normal(0, 0.9, 360), "pulse": Y + rng.normal(0, 0.25, 360)})
    data = built(frame, Y, S)
    assert data.x.shape[1] == 2 and "may act as clocks: battery." in warnings_of(data)[0]


@pytest.mark.parametrize("change", [lambda c: c * np.nan, lambda c: 1.8 * c + 32], ids=["blanked", "converted"])
def test_a_copy_with_one_other_column_is_found(change):
    copy = np.c_[change(X[:, 0]), X[:, 1:10]]
    data = built(np.r_[X[:, :10], copy], np.r_[LABELS, LABELS], np.r_[GROUPS, GROUPS + 100])
    assert data.nuisances[0].codes.tolist() == [*GROUPS, *GROUPS]


def test_people_who_saw_the_same_stimuli_are_not_copies():
    x = np.c_[np.tile(X[:40, :5], (5, 1)), X[:, 5:10]]
    assert len(built(x, LABELS, np.arange(200) // 40).nuisances[0].levels) == 5


def test_of_two_equal_rows_the_labelled_one_stays():
    assert dataset(np.r_[X, X], np.r_[LABELS * np.nan, LABELS]).y.tolist() == LABELS.tolist()


def test_a_bare_number_beside_a_prefixed_one_is_pointed_out():
    x, y, s = people(groups=3)
    data = built(x, y, np.array(["S07", "7", "S8"])[s])
    assert len(data.nuisances[0].levels) == 3 and "kept apart: 7 and S07" in warnings_of(data)[0]


def test_unlabelled_rows_of_a_category_called_total_are_no_subtotals():
    frame = pd.DataFrame({"noise": NOISE, "surgery": np.array(["total knee", "partial knee"])[A]})
    y = np.where(np.arange(360) % 3 == 2, np.nan, B)
    assert len(built(frame, y, S).y) == 360
    frame.loc[59, "surgery"] = "Ward 1 total"
    assert len(built(frame, y, S).y) == 359


def test_a_rare_class_can_be_given_away_too():
    y = np.arange(360) % 45 == 0
    assert "exactly" in warnings_of(built(pd.DataFrame({"noise": NOISE, "billed": 250 * y}), y, S))[0]


def test_columns_with_names_of_two_levels_are_read():
    frame = pd.DataFrame(X[:, :4], columns=pd.MultiIndex.from_product([["a", "b"], ["mean", "sd"]]))
    np.testing.assert_array_equal(built(frame, LABELS, GROUPS).x, np.float32(X[:, :4]))
