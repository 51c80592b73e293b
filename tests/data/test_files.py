import gzip
import hashlib
import http.server
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autobayes.data.building import Roles, build_dataset
from autobayes.data.files import read_file
from autobayes.data.named import DATASETS, fetch
from autobayes.errors import InputError
from autobayes.parsing.numbers import to_numbers
from tests.helpers import people_table

TABLE = people_table(labels=("sí", "café"))
ROLES = Roles("state", ["subject"])
CLEAN = TABLE.to_csv(index=False)
SAVED_AS = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=",").encode(),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=",").encode(),
    "tabs in UTF-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "Windows code page": CLEAN.encode("cp1252"),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,\n").encode(),
    "a title": f"Study 4, exported today\n\n{CLEAN}".encode(),
    "a padded title": f"Study 4,,,,,\n,,,,,\n{CLEAN}".encode(),
    "other names": CLEAN.replace("state", " STATE ").replace("subject", "Subject").encode(),
    "spaces after commas": CLEAN.replace(",", " , ").encode(),
    "trailing commas": CLEAN.replace("\n", ",\n").encode(),
    "a row of units": CLEAN.replace("\n", "\n(bpm),uS,cm,,,\n", 1).encode(),
    "decomposed accents": CLEAN.replace("é", "e\u0301").replace("e\u0301", "é", 1).encode(),
    "a row index": TABLE.to_csv().encode(),
    "two files joined": (TABLE[:99].to_csv(index=False) + TABLE[99:].to_csv(index=False)).encode(),
}


def load(tmp_path, content, name="table.csv", roles=ROLES):
    (tmp_path / name).write_bytes(content)
    return build_dataset(read_file(tmp_path / name, roles.text_columns), roles)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_saved_table_gives_the_clean_values(tmp_path, form):
    data = load(tmp_path, SAVED_AS[form])
    np.testing.assert_allclose(data.x, TABLE.iloc[:, :4], rtol=1e-6)
    assert [data.task.classes[i] for i in data.y] == TABLE["state"].tolist()
    assert [data.nuisances[0].levels[i] for i in data.nuisances[0].codes] == TABLE["subject"].tolist()


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_are_read_in_any_spelling(values, marks):
    cells = [f"{value:,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    numbers, unreadable = to_numbers(pd.Series(cells), marks[1])
    assert numbers.tolist() == pytest.approx(values, abs=0.006)
    assert not unreadable.any()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a,subject,state\n", "no rows"),
        (b"a;subject;state\n1,234;p;x\n2,345;q;y\n", "decimal comma or a thousands mark"),
        (b"a,subject,state\n1,p,x\n2,5,q,y\n3,q,y\n", "row 3 has 4 cells"),
        (CLEAN.replace("state", "status").encode(), "no column 'state'. Did you mean 'status'"),
        (CLEAN.replace("skin", "pitch").encode(), "named 'pitch'"),
        (CLEAN.replace(str(TABLE["skin"][7]), "1..2").encode(), "'skin'.*row 8 holds '1..2'"),
    ],
)
def test_a_bad_table_names_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, content)


def test_labels_keep_their_spelling(tmp_path):
    rows = "".join(f"{i / 7},p{i % 3},{label}\n" for i, label in enumerate(["01", "None", "hid", "hId"] * 6))
    assert set(load(tmp_path, f"a,subject,state\n{rows}".encode()).task.classes) == {"01", "None", "hid", "hId"}


def test_an_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}, {}], dtype=object))
    with pytest.raises(InputError, match="Save it again"):
        read_file(tmp_path / "a.npz")


def test_the_real_semicolon_table(real_data):
    path = real_data / "tables/mice_protein.csv"
    data = build_dataset(read_file(path), Roles("class", ignore=["genotype", "treatment", "behavior"]))
    np.testing.assert_allclose(data.x, pd.read_csv(path, sep=";", decimal=",").iloc[:, 1:78], rtol=1e-6)
    assert any("identifier" in note and "MouseID" in note for note in data.notes)


def test_qmnist_has_its_published_writers(real_data):
    train, test = (DATASETS.get("qmnist")().load(real_data / "qmnist", part) for part in ("train", "test"))
    assert train.x.shape == (60000, 28, 28)
    assert train.columns["digit"][:5].tolist() == [5, 0, 4, 1, 9]
    assert len(set(train.columns["writer_id"])) == 539
    assert not set(train.columns["writer_id"]) & set(test.columns["writer_id"])


def test_a_truncated_qmnist_file_is_named(tmp_path):
    for name in ("images-idx3-ubyte", "labels-idx2-int"):
        (tmp_path / f"qmnist-train-{name}.gz").write_bytes(gzip.compress(b"\0\0\x08\x01\0\0\0\x09abc"))
    with pytest.raises(InputError, match=r"images-idx3-ubyte\.gz is not a whole"):
        DATASETS.get("qmnist")().load(tmp_path, "train")


def test_downloads_are_verified_and_a_failure_says_what_to_put_where(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "a.gz").write_bytes(b"content")
    server = http.server.HTTPServer(("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, folder = f"http://127.0.0.1:{server.server_port}/", tmp_path / "cache"
    try:
        with pytest.raises(InputError, match="checksum is wrong"):
            fetch(folder, url, {"a.gz": "md5:" + "0" * 32})
        assert not (folder / "a.gz").exists()
        with pytest.raises(InputError, match=rf"Get b\.gz from {url} and put them in {folder}"):
            fetch(folder, url, {"b.gz": None})
        (path,) = fetch(folder, url, {"a.gz": "md5:" + hashlib.md5(b"content").hexdigest()})
    finally:
        server.shutdown()
        server.server_close()
    assert path.read_bytes() == b"content"


def test_a_row_of_missing_values_is_still_a_row(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\nNA,NA\n,\n3,4\n")
    np.testing.assert_array_equal(read_file(tmp_path / "a.csv").x, [[1, 2], [np.nan, np.nan], [3, 4]])
