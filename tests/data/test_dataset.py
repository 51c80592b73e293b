import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autobayes.data.splits import make_split
from autobayes.errors import InputError
from autobayes.search.settings import SearchSettings
from autobayes.search.strategies import choose_strategy
from tests.helpers import dataset, people


def test_columns_are_imputed_encoded_or_left_out_and_the_notes_say_which():
    x, y, s = people()
    frame = pd.DataFrame(
        {"row": range(len(y)), "a": x[:, 0], "site": np.where(x[:, 1] > 0, "North", "south"), "one": 1, "who": s}
    )
    frame.loc[3, "a"], frame.loc[4, "site"] = np.nan, "NORTH"
    data = dataset(frame, y, s=s)
    assert [column.name for column in data.schema.columns] == ["a", "site"]
    assert set(data.schema.columns[1].categories) == {"north", "south"}
    assert data.notes == (
        "Left out as a row number: row.",
        "Empty cells are filled with the training mean: a.",
        "Encoded as categories: site.",
        "Left out as constant or empty: one.",
        "Left out as a copy of s: who.",
    )
    assert data.schema.encode(frame.assign(site="east"))[0].tolist() == [np.float32(x[0, 0]), 0, 0]


def test_columns_are_matched_by_name():
    x, y, _ = people()
    frame = pd.DataFrame(x, columns=["a", "b c", "d", "e"])
    schema = dataset(frame, y).schema
    shuffled = frame.iloc[:, ::-1].rename(columns={"b c": "B_C"}).assign(extra="text")
    np.testing.assert_array_equal(schema.encode(shuffled), x.astype(np.float32))
    with pytest.raises(InputError, match="lacks: 'd'"):
        schema.encode(frame.drop(columns="d"))


def test_rows_pair_up_by_position_whatever_the_index():
    x, y, s = people()
    backwards, repeated = np.arange(len(y))[::-1], np.zeros(len(y))
    data = dataset(pd.DataFrame(x, index=backwards), pd.Series(y), s=pd.Series(s, index=repeated))
    np.testing.assert_array_equal(np.c_[data.x, data.y, data.nuisances[0].codes], np.c_[x.astype(np.float32), y, s])


@pytest.mark.parametrize(
    ("y", "cause"),
    [(np.linspace(0, 1, 240), "not classification"), (np.zeros(240), "1 classes"), (np.zeros(9), "9 values")],
)
def test_unfit_labels_are_refused(y, cause):
    with pytest.raises(InputError, match=cause):
        dataset(people()[0], y, task="classification")


def test_images_end_up_channels_first():
    images = np.random.default_rng(0).integers(256, size=(8, 6, 5, 3), dtype=np.uint8)
    np.testing.assert_array_equal(dataset(images, np.arange(8) % 2).x, images.transpose(0, 3, 1, 2))


def test_measurement_groups_cover_every_column_once():
    x, y, _ = people()
    assert dataset(x, y, {"a": [3, 0]}).parts == {"a": (3, 0), "(the rest)": (1, 2)}
    with pytest.raises(InputError, match="named twice"):
        dataset(x, y, {"a": [0], "b": [0]})


def test_a_person_spelled_in_two_cases_is_one_group():
    x, y, s = people()
    names = [f"p{person}" if i % 2 else f" P{person}" for i, person in enumerate(s)]
    assert dataset(x, y, s=names).nuisances[0].codes.tolist() == s.tolist()


@given(st.lists(st.integers(4, 30), min_size=2, max_size=14), st.integers(0, 99))
def test_no_fold_trains_on_a_group_that_it_is_scored_on(sizes, seed):
    rng = np.random.default_rng(seed)
    s = np.repeat(np.arange(len(sizes)), sizes).astype(float)
    y = (np.arange(len(s)) % 2).astype(float)
    s[0], y[-1] = np.nan, np.nan
    split = make_split(dataset(rng.normal(size=(len(s), 2)), y, s=s), "group", seed)
    assert split.rows.tolist() == list(range(1, len(s) - 1))
    assert split.n_folds == len(sizes) if len(sizes) < 10 else 2 <= split.n_folds <= 5
    for fold in range(split.n_folds):
        trained, scored = split.training_rows(fold), split.rows[split.fold[split.rows] == fold]
        assert len(scored) and 0 not in trained and not set(s[trained]) & set(s[scored])
        assert 0 in split.training_rows(fold, refit=True)


def test_few_groups_are_noted_and_one_is_refused():
    x, y, s = people(groups=3)
    assert "only 3 groups there are 3 folds" in make_split(dataset(x, y, s=s), "group", 0).notes[0]
    with pytest.raises(InputError, match="--split random"):
        make_split(dataset(x, y, s=0 * s), "group", 0)
    assert "random (within-s)" in make_split(dataset(x, y, s=0 * s), "random", 0).notes[0]


def test_a_large_image_set_has_one_holdout_cut_into_blocks_of_whole_groups():
    s = np.arange(3000) % 60
    data, settings = dataset(np.zeros((3000, 28, 28), np.uint8), np.arange(3000) // 60 % 2, s=s), SearchSettings()
    split = choose_strategy(data, settings).split(data, settings)
    assert (split.n_folds, split.n_blocks) == (1, 5)
    assert not set(s[split.training_rows(0)]) & set(s[split.rows])
    assert pd.Series(split.block).groupby(s[split.rows]).nunique().max() == 1


def test_copies_of_a_target_are_found_in_any_spelling_and_a_recoded_label_is_flagged():
    x, y, s = people()
    frame = pd.DataFrame({"a": x[:, 0], "twin": y, "name": np.array(["no", "yes"])[y], "vector": list(x)})
    frame = frame.convert_dtypes()
    frame.loc[0, ["a", "twin"]] = pd.NA
    data = dataset(frame, y.astype(str), s=s)
    assert [column.name for column in data.schema.columns] == ["a", "name"]
    assert any(note.startswith("Warning") and note.endswith(": name.") for note in data.notes)


def test_one_number_spelled_two_ways_is_one_group_and_labels_keep_their_spelling():
    x, y, s = people()
    data = dataset(x, np.array([" <=50K", "2.0"])[y], s=[f"{g:0{1 + i % 2}}" for i, g in enumerate(s)])
    assert (data.nuisances[0].codes.tolist(), set(data.task.classes)) == (s.tolist(), {" <=50K", "2.0"})


def test_a_column_of_booleans_may_gain_a_gap():
    x, y, _ = people()
    schema = dataset(pd.DataFrame({"flag": x[:, 0] > 0}), y).schema
    np.testing.assert_array_equal(schema.encode(pd.DataFrame({"flag": [True, None, "FALSE"]})), [[1], [np.nan], [0]])


def test_inputs_past_the_limits_are_refused():
    with pytest.raises(InputError, match="200,001 values; the limit is 200,000"):
        dataset(np.zeros((4, 200_001)), [0, 1, 0, 1])
    with pytest.raises(InputError, match="the limit is 4,194,304"):
        dataset(np.zeros((4, 2049, 2048), np.uint8), [0, 1, 0, 1])
