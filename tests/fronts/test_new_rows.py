"""What was settled at training holds for any file of new rows."""

import io
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import autobayes
from autobayes import AutoBayesClassifier, InputError
from autobayes.data.building import Roles, build_dataset
from autobayes.data.files import read_file
from autobayes.tensors.state import shared_tensor
from tests.helpers import dataset, people

ROLES = Roles("state", ["subject"])


def table(seed, rows=120):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    return pd.DataFrame(
        {
            "subject": [f"p{seed}{i // 30}" for i in range(rows)],
            "skin": rng.normal(4 + 2 * y).round(3),
            "steps": rng.integers(300, 6000, rows) + 2000 * y,
            "code": np.where(rng.random(rows) < 0.1, "X9", np.where(rng.random(rows) < 0.2 + 0.6 * y, "01", "02")),
            "state": y,
        }
    )


TRAIN, NEW = table(0), table(1, 12)


@pytest.fixture(scope="module")
def runs(tmp_path_factory, tiny_space):
    """Models of named columns, of one column, and of an array."""
    home = tmp_path_factory.mktemp("rows")
    inputs = {"named": TRAIN[["skin", "steps", "code"]], "one": TRAIN[["skin"]]}
    for name, x in (inputs | {"unnamed": TRAIN[["skin", "steps"]].to_numpy()}).items():
        AutoBayesClassifier(trials=2, space=tiny_space, out=home / name).fit(x, TRAIN["state"], TRAIN["subject"])
    return home


def predicted(cli, run, path):
    result = cli("predict", run, path)
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out))[["p_0", "p_1", "ood_score"]].to_numpy()


GAPS = st.sampled_from(["", "NA", "-", "missing", "?", "n/a", "#DIV/0!"])
CELLS = {
    "skin": st.integers(-9999, 9999).map(lambda v: v / 1000) | GAPS,
    "steps": st.integers(0, 9000) | GAPS,
    "code": st.sampled_from(["01", "02", "X9", "new", "total", "mean", "", "NA"]),
}
COLUMNS = {"named": ["skin", "steps", "code"], "one": ["skin"], "unnamed": ["skin", "steps"]}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.lists(st.fixed_dictionaries(CELLS), min_size=1, max_size=5),
    st.sampled_from(list(COLUMNS)),
    st.sampled_from([",.", ";,", "\t.", "\t,", ";."]),
)
def test_any_table_gets_a_row_for_each_row_and_the_same_alone_as_in_a_batch(runs, cli, tmp_path, rows, kind, marks):
    cells, (separator, decimal) = pd.DataFrame(rows, dtype=object)[COLUMNS[kind]], marks

    def answers(some):
        some.map(lambda cell: str(cell).replace(".", decimal)).to_csv(tmp_path / "a.csv", sep=separator, index=False)
        return predicted(cli, runs / kind, tmp_path / "a.csv")

    clean = cells.assign(**{name: pd.to_numeric(cells[name], errors="coerce") for name in COLUMNS[kind][:2]})
    together = answers(cells)
    np.testing.assert_allclose(together[:, :2], autobayes.load(runs / kind).predict_proba(clean), atol=1e-5)
    np.testing.assert_allclose(np.vstack([answers(cells[i : i + 1]) for i in range(len(rows))]), together, atol=1e-4)


def totals(frame, word="Total", how="sum"):
    frame = frame.astype({"state": object})
    return pd.concat([frame, pd.DataFrame([{"subject": word, **frame[["skin", "steps"]].agg(how)}])], ignore_index=True)


def with_stop(frame, column):
    frame = frame.astype({column: str})
    frame.loc[0, column] += "."
    return frame


def grouped(frame, marks):
    return frame.assign(steps=[f"{v:,}".replace(",", marks[0]) for v in frame["steps"]]).to_csv(
        index=False, sep=";" if marks[1] == "," else ",", decimal=marks[1]
    )


SAVED = {
    "a totals row": lambda frame: totals(frame),
    "totals and means": lambda frame: pd.concat([totals(frame, "Sum:"), totals(frame, "Average", "mean")[-1:]]),
    **{f"a stop after a {c}": lambda frame, c=c: with_stop(frame, c) for c in TRAIN},
    "thousands commas": lambda frame: grouped(frame, ",."),
    "thousands points": lambda frame: grouped(frame, ".,"),
    "a title and units": lambda frame: (
        "Study 4\n\n" + frame.to_csv(index=False).replace("\n", "\n,(uS),[1/day],,\n", 1)
    ),
}


def saved(tmp_path, content, suffix):
    path = tmp_path / f"saved{suffix}"
    if isinstance(content, str):
        path.write_text(content)
    else:
        getattr(content, "to_csv" if suffix == ".csv" else "to_excel")(path, index=False)
    return path


@pytest.mark.parametrize(
    ("form", "suffix"),
    [(form, s) for form in SAVED for s in (".csv", ".xlsx")[: 1 if isinstance(SAVED[form](NEW), str) else 2]],
)
def test_a_file_as_people_save_it_gives_the_clean_result_in_search_and_predict(runs, cli, tmp_path, form, suffix):
    clean, found = (
        build_dataset(read_file(saved(tmp_path, content, suffix), ROLES.text_columns), ROLES)
        for content in (TRAIN, SAVED[form](TRAIN))
    )
    assert found.fingerprint() == clean.fingerprint()
    clean, found = (predicted(cli, runs / "named", saved(tmp_path, c, suffix)) for c in (NEW, SAVED[form](NEW)))
    np.testing.assert_array_equal(found, clean)


def test_sums_with_no_word_are_left_out_of_training_and_pointed_out_in_predictions(runs, cli, tmp_path):
    frame = totals(TRAIN, None).assign(state=[*TRAIN["state"], TRAIN["state"].sum()])
    data = build_dataset(read_file(path := saved(tmp_path, frame, ".csv"), ROLES.text_columns), ROLES)
    assert (len(data.y), data.task.classes) == (120, (0, 1))
    assert "Row 121 holds the sums" in cli("predict", runs / "named", path).err


def test_a_row_of_words_or_a_doubtful_number_is_refused_by_name(runs, cli, tmp_path):
    for content, cause in (
        ("skin,steps,code\nn.d.,n.d.,01\n1.5,400,01\n", "row 1 holds 'n.d.'"),
        ("skin\tsteps\tcode\n1.5\t2.551\t01\n", "'2.551' may have a decimal comma or a thousands mark"),
    ):
        result = cli("predict", runs / "named", saved(tmp_path, content, ".csv"))
        assert result.status == 2 and cause in result.err


def test_a_file_with_no_header_loses_no_row(runs, cli, tmp_path):
    found = predicted(cli, runs / "unnamed", saved(tmp_path, "5.5,4000\n3.25,900\n", ".csv"))
    np.testing.assert_allclose(
        found[:, :2], autobayes.load(runs / "unnamed").predict_proba([[5.5, 4e3], [3.25, 900]]), 1e-5
    )


def test_the_sheet_with_the_models_columns_is_read(runs, cli, tmp_path):
    with pd.ExcelWriter(tmp_path / "new.xlsx") as book:
        pd.DataFrame({"column": list(NEW), "meaning": "see protocol"}).to_excel(book, sheet_name="notes", index=False)
        NEW.drop(columns="state").to_excel(book, sheet_name="data", index=False)
    found = predicted(cli, runs / "named", tmp_path / "new.xlsx")
    np.testing.assert_allclose(found[:, :2], autobayes.load(runs / "named").predict_proba(NEW), atol=1e-6)


def test_a_table_of_8000_columns_is_read(tmp_path):
    x = np.random.default_rng(0).normal(size=(12, 8000))
    frame = pd.DataFrame(x).add_prefix("g").assign(state=[0, 1] * 6, subject=np.arange(12) // 6)
    np.testing.assert_allclose(build_dataset(read_file(saved(tmp_path, frame, ".csv")), ROLES).x, x, rtol=1e-6)


def test_codes_that_pandas_read_as_numbers_still_match(runs):
    model, padded = autobayes.load(runs / "named"), NEW[NEW["code"] != "X9"]
    for kind in (int, float):
        np.testing.assert_array_equal(model.predict_proba(padded.astype({"code": kind})), model.predict_proba(padded))


@pytest.mark.parametrize("labels", [(0, 1), (-1.5, 2.0), (False, True), ("01", "02"), ("1", "one")])
def test_labels_from_a_file_come_back_as_what_they_are(cli, tmp_path, tiny_space, labels):
    frame = TRAIN.assign(state=[labels[y] for y in TRAIN["state"]])
    options = ["--label", "state", "--nuisance", "subject", "--trials", 2, "--space", tiny_space]
    options += ["--task", "classification"] * (-1.5 in labels)
    cli("search", saved(tmp_path, frame, ".csv"), *options, "--out", tmp_path / "run")
    model = autobayes.load(tmp_path / "run")
    assert [(c, type(c)) for c in model.classes_.tolist()] == [(c, type(c)) for c in labels]
    result = json.loads(cli("evaluate", tmp_path / "run", tmp_path / "saved.csv", "--json").out)
    assert (model.predict(frame) == frame["state"]).mean() == result["accuracy"] > 0.8


@pytest.mark.parametrize("code", [-9999, 999, 1e30])
def test_a_few_extreme_cells_do_not_flatten_their_column(code):
    rng, y, s = np.random.default_rng(0), np.arange(400) % 2, np.arange(400) // 50
    x, new = rng.normal(size=(2, 400, 4)) + np.outer(4 * y, [1, 0, 0, 0])
    x[[5, 130, 260, 391], 0] = code
    assert AutoBayesClassifier(trials=2).fit(x, y, s).score(new, y) > 0.95


@pytest.mark.parametrize("shape", [(4,), (4, 8)], ids=["table", "signal"])
def test_a_large_offset_costs_nothing_in_predictions_or_in_an_export(tmp_path, tiny_space, shape):
    x, y, s = people()
    x = x if shape == (4,) else x[..., None] + np.random.default_rng(0).normal(0, 0.3, (len(x), *shape))
    shifted = x * 1e-3 + np.array([1.7e9, 48, 0, 0]).reshape(4, *[1] * (len(shape) - 1))
    plain, model = (AutoBayesClassifier(trials=1, space=tiny_space).fit(rows, y, s) for rows in (x, shifted))
    assert model.score(shifted, y) == pytest.approx(plain.score(x, y), abs=0.03) and plain.score(x, y) > 0.9
    assert model.export(tmp_path / "m.onnx", shifted).input_type == "float64"
    (p,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": shifted})
    np.testing.assert_allclose(p, model.predict_proba(shifted), atol=1e-4)


def test_rows_of_unequal_length_are_refused_with_their_lengths():
    rows = [np.zeros((3, 60 + i % 3)) for i in range(40)]
    for x in (rows, pd.Series(rows), [row.tolist() for row in rows]):
        with pytest.raises(InputError, match=r"lengths: 60, 61, 62.*--window"):
            AutoBayesClassifier().fit(x, np.arange(40) % 2, np.arange(40) // 10)


def test_a_read_only_array_needs_no_dlpack():
    class Old(np.ndarray):
        def __dlpack__(self, **options):
            raise BufferError("Cannot export readonly array")

    (x := np.arange(6, dtype=np.float32).reshape(2, 3).view(Old)).setflags(write=False)
    tensor = shared_tensor(x)
    assert tensor.tolist() == x.tolist() and tensor.data_ptr() == x.ctypes.data


def test_a_last_row_is_not_lost_for_its_name_but_a_closing_remark_is(runs, cli, tmp_path):
    content = "skin,steps,code,name\n0.001,,,Ann\n0.007,,,Bob\n-0.004,,,{}\n"
    for name in ("Max", "Mean", "Total"):
        assert len(predicted(cli, runs / "named", saved(tmp_path, content.format(name), ".csv"))) == 3
    assert len(predicted(cli, runs / "named", saved(tmp_path, content.format("Eve\nSource: the lab,,,"), ".csv"))) == 3


def test_a_percentage_is_read_on_the_scale_of_training():
    y, new = np.arange(40) % 2, pd.DataFrame({"share": ["20%", "0.5"]})
    shares = np.random.default_rng(0).random(40).round(3)
    for cells, expected in ((shares, 0.2), (100 * shares, 20), ([f"{share}%" for share in shares], 20)):
        schema = dataset(pd.DataFrame({"share": cells}), y).schema
        assert schema.encode(new)[:, 0].tolist() == pytest.approx([expected, 0.5])


def test_a_true_minus_sign_is_a_number_and_an_unsolved_formula_is_pointed_out(runs, cli, tmp_path):
    (tmp_path / "a.csv").write_bytes("skin\n\N{MINUS SIGN}70\n".encode())
    expected = autobayes.load(runs / "one").predict_proba([[-70]])
    np.testing.assert_allclose(predicted(cli, runs / "one", tmp_path / "a.csv")[:, :2], expected, atol=1e-6)
    assert "formulas" in cli("predict", runs / "named", saved(tmp_path, NEW.assign(skin="=2*3"), ".xlsx")).err
    assert not cli("predict", runs / "named", saved(tmp_path, NEW.assign(skin=np.nan), ".xlsx")).err
