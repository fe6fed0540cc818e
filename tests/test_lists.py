"""Columns of paths and URLs as columns of files."""

import json
import pickle
import zipfile

import flaky_server
import headrace as hr
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from list_cases import png, write, zipped
from support import flat, loaders, payload, run_steps, write_tar


def csv_of(paths):
    return "path,cls\n" + "".join(f"{path},{i}\n" for i, path in enumerate(paths))


def clips(count, size=300):
    files = {f"clips/{i}.bin": payload(i, size) for i in range(count)}
    return {"list.csv": csv_of(files), **files}


def read(ds):
    return [row["path"] for row in ds.files(path="{path}")]


@pytest.mark.parametrize("name", ["list.csv", "list.jsonl", "list.parquet"])
def test_each_kind_of_table_names_images(tmp_path, name):
    rows = [{"path": f"a b/{i}.png", "cls": i} for i in range(50)]
    write(tmp_path, {row["path"]: png(row["cls"]) for row in rows})
    write(tmp_path, {"list.csv": csv_of(row["path"] for row in rows), "list.jsonl": "\n".join(map(json.dumps, rows))})
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "list.parquet", row_group_size=20)
    ds = hr.open(tmp_path / name).decode(path=hr.Image(4))
    batches = list(hr.Loader(ds, 10, output="numpy", with_ids=True))
    assert sorted(flat(batch["cls"] for batch in batches)) == list(range(50))
    for batch in batches:
        assert (batch["path"][:, 0, 0, 0] == batch["cls"]).all()
        assert batch["__source__"] == [f"{tmp_path}/a b/{i}.png" for i in batch["cls"]]


def test_a_list_resumes_on_other_ranks_with_the_same_batches(tmp_path):
    ds = hr.open(write(tmp_path, clips(96)) / "list.csv").files(data="{path}")
    whole = run_steps(loaders(ds, 1, 12, shuffle=True))
    first = loaders(ds, 2, 6, shuffle=True)
    steps = run_steps(first, limit=3)
    assert steps + run_steps(loaders(ds, 3, 4, first[0].state_dict(), shuffle=True)) == whole
    assert sorted(flat(whole)) == list(range(96)) != flat(whole)


def test_templates_fill_in_numbers_lists_and_nulls(tmp_path):
    write(tmp_path, {"x/007.bin": b"seven", "x/{a}": b"A", "x/{b}": b"", "x/012.bin": b"twelve"})
    pq.write_table(pa.table({"id": [7, None, 12], "parts": [["a", "b"], [], None]}), tmp_path / "t.parquet")
    ds = hr.open(tmp_path / "t.parquet").files(one="x/{id:03d}.bin", parts="x/{{{parts}}}")
    assert ds[:] == {"id": [7, None, 12], "parts": [[b"A", b""], [], None], "one": [b"seven", None, b"twelve"]}
    for template, message in [("x/{id", "lone brace"), ("x.bin", "names no column"), ("{nope}", 'no column "nope"')]:
        with pytest.raises(hr.Error, match=message):
            hr.open(tmp_path / "t.parquet").files(one=template)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_paths_lead_into_a_zip_from_within_and_from_beside_it(tmp_path, compression):
    files, expected = clips(20), [payload(i, 300) for i in range(20)]
    zipped(tmp_path / "data.zip", {f"set/{name}": data for name, data in files.items()}, compression)
    write(tmp_path, {"list.csv": files["list.csv"], "twice.csv": csv_of(["clips/3.bin"] * 2)})
    inside = hr.open(f"{tmp_path}/data.zip::set/list.csv")
    assert read(inside) == expected
    assert [row["path"].read() for row in inside.decode(path=hr.Blob())] == expected
    assert hr.open(tmp_path / "list.csv").files(data="data.zip::set/{path}")[:]["data"] == expected
    assert hr.open(tmp_path / "twice.csv").files(data="data.zip::set/{path}")[:]["data"] == [expected[3]] * 2


def test_views_go_before_and_after_the_files(tmp_path):
    ds = hr.open(write(tmp_path, clips(40)) / "list.csv")
    views = [
        ds.filter("cls % 3 = 0").files(data="{path}"),
        ds.files(data="{path}").filter("path like '%1%'"),
        ds.select([5, 5, 2]).files(data="{path}"),
        ds.filter("cls < 9").balance("cls", samples=30).files(data="{path}"),
        ds.files(again="{path}").rename(path="name").files(data="{name}"),
        ds.join({"cls": list(range(40)), "n": list(range(40))}, on="cls").files(data="clips/{n}.bin"),
        hr.mix([ds, ds.select([1, 2])]).files(data="{path}"),
    ]
    for view in views:
        batches = list(hr.Loader(view, 3, output="numpy"))
        assert batches
        for batch in batches:
            assert batch["data"] == [payload(int(i), 300) for i in batch["cls"]] == batch.get("again", batch["data"])


def test_samples_with_bytes_of_their_own_get_files_too(tmp_path):
    write_tar(tmp_path / "a.tar", [(str(i), {"bin": payload(i), "txt": b"m/%d" % i}) for i in range(9)])
    write(tmp_path, {f"m/{i}": payload(-i - 100) for i in range(9)})
    rows = hr.open(tmp_path / "a.tar").files(mask="{txt}")
    assert [(row["bin"], row["mask"]) for row in rows] == [(payload(i), payload(-i - 100)) for i in range(9)]


def test_a_missing_or_broken_file_is_named_or_skipped(tmp_path):
    write(tmp_path, {"list.csv": csv_of(["0.png", "gone.png", "2.png", "bad.png"]), "bad.png": b"no image"})
    write(tmp_path, {"0.png": png(0), "2.png": png(2)})
    ds = hr.open(tmp_path / "list.csv").decode(path=hr.Image(4))
    for position, message in [(1, "gone.png is listed, but missing"), (3, "bad.png")]:
        with pytest.raises(hr.Error, match=message):
            list(hr.Loader(ds.select([position]), 1, output="numpy"))
    skipping = hr.open(tmp_path / "list.csv", on_error="skip").decode(path=hr.Image(4))
    assert [row["cls"] for row in skipping] == [0, 2]


def test_a_list_names_only_what_was_opened_or_allowed(tmp_path):
    write(tmp_path, {"outside.bin": b"out", "data-2/x": b"near", "data/.keys/id": b"key", "data/in.bin": b"in"})
    outside = ["../outside.bin", "a/../../outside.bin", "..\\outside.bin", f"{tmp_path}/outside.bin", "../data-2/x"]
    for path in [*outside, f"file://{tmp_path}/data/%2e%2e/outside.bin", ".keys/id"]:
        write(tmp_path, {"data/list.csv": csv_of(["in.bin", path])})
        with pytest.raises(hr.Error, match=r"list.csv, row 1: .* lies outside .*allow="):
            read(hr.open(tmp_path / "data/list.csv"))
        assert read(hr.open(tmp_path / "data/list.csv").filter("cls = 0")) == [b"in"]
        assert read(hr.open(tmp_path / "data/list.csv", allow=tmp_path))[1] in (b"out", b"near", b"key")
    write(tmp_path, {"data/list.csv": csv_of([f"{tmp_path}/data/in.bin", "./sub/../in.bin"])})
    assert read(hr.open(tmp_path / "data/list.csv")) == [b"in", b"in"]


def test_a_list_in_a_zip_stays_in_it(tmp_path):
    write(tmp_path, {"beside.bin": b"beside"})
    zipped(tmp_path / "a.zip", {"list.csv": csv_of(["../beside.bin"])})
    with pytest.raises(hr.Error, match="lies outside"):
        read(hr.open(f"{tmp_path}/a.zip::list.csv"))
    assert read(hr.open(f"{tmp_path}/a.zip::list.csv", allow=tmp_path)) == [b"beside"]


def test_credentials_go_to_no_other_host(tmp_path):
    def logins(server):
        return {
            (headers.get("X-Key"), headers.get("Authorization"), "sig=" in path) for path, headers in server.requests
        }

    options = {"auth_header": "X-Key: secret"}
    with flaky_server.serve(tmp_path) as home, flaky_server.serve(tmp_path) as other:
        write(tmp_path, {"a": b"A", "b": b"B", "list.csv": csv_of(["a", f"{other.url}/b"])})
        source = home.url.replace("//", "//me:password@") + "/list.csv?sig=1"
        with pytest.raises(hr.Error, match="lies outside"):
            read(hr.open(source, storage_options=options))
        assert not other.requests
        assert read(hr.open(source, storage_options=options, allow=other.url)) == [b"A", b"B"]
        assert logins(other) == {(None, None, False)}
        assert logins(home) == {("secret", "Basic bWU6cGFzc3dvcmQ=", True)}

        other.requests.clear()  # beside a local list, the options can only be for the allowed host
        assert read(hr.open(tmp_path / "list.csv", storage_options=options, allow=other.url)) == [b"A", b"B"]
        assert logins(other) == {("secret", None, False)}
        with pytest.raises(hr.Error, match="could be meant for"):
            read(hr.open(tmp_path / "list.csv", storage_options=options, allow=[other.url, home.url]))


def test_urls_keep_their_own_query_strings_apart_also_with_a_cache(tmp_path):
    with flaky_server.serve(write(tmp_path, {"a": b"AAAA", "b": b"BBBB", "c d": b"C"})) as server:
        server.etag = '"same"'
        urls = [f"{server.url}/get.tar?file=a", f"{server.url}/get.tar?file=b"]
        write(tmp_path, {"list.csv": csv_of(urls)})
        ds = hr.open(tmp_path / "list.csv", allow=server.url, cache=hr.Cache(tmp_path / "cache", "1GB"))
        assert read(ds) == read(ds) == [b"AAAA", b"BBBB"]
        assert [pickle.loads(pickle.dumps(row["path"])).read() for row in ds.decode(path=hr.Blob())] == read(ds)


def test_a_file_in_s3_costs_about_one_request(tmp_path, s3):
    ds = hr.open(s3.upload(write(tmp_path, clips(400))) + "/list.csv").files(data="{path}")
    loader = hr.Loader(ds, 50, output="numpy")
    assert sorted(flat(batch["data"] for batch in loader)) == sorted(payload(i, 300) for i in range(400))
    assert loader.stats()["requests"] < 400 + 100


def first_bytes(sample):
    return {"cls": sample["cls"], "head": sample["path"].read(8)}


def test_lazy_files_fetch_only_what_is_read_also_in_workers(tmp_path):
    with flaky_server.serve(write(tmp_path, clips(8, 4 << 20))) as server:
        ds = hr.open(f"{server.url}/list.csv").decode(path=hr.Blob())
        assert (ds[3]["path"].name, ds[3]["path"].size) == ("3.bin", 4 << 20)
        for batch in hr.Loader(ds.map(first_bytes), 4, num_workers=1, output="numpy", memory="128MB"):
            assert batch["head"] == [payload(int(i), 4 << 20)[:8] for i in batch["cls"]]
        assert sum(server.reads) < 4 << 20


def test_a_replaced_file_is_an_error(tmp_path):
    ds = hr.open(write(tmp_path, clips(2)) / "list.csv").files(data="{path}")
    assert np.array_equal(ds[:]["cls"], [0, 1])
    write(tmp_path, {"clips/1.bin": b"shorter"})
    with pytest.raises(hr.Error, match=r"1\.bin.*changed"):
        ds[1]


def test_text_labels_become_numbers_that_all_views_agree_on(tmp_path):
    kinds = ["dog", "cat", "yak", "cat", "dog", None]
    tags = [["b", "a"], [], ["c"], ["a"], None, ["b", "a"]]
    pq.write_table(pa.table({"kind": kinds, "tags": tags, "n": [10, 9, 100, 9, 9, 9]}), tmp_path / "t.parquet")
    ds = hr.open(tmp_path / "t.parquet")
    encoded = ds.encode_labels("kind").encode_labels("tags").encode_labels("n")
    assert [tuple(row.values()) for row in encoded] == [
        (1, [1, 0], 1), (0, [], 0), (2, [2], 2), (0, [0], 0), (1, None, 0), (None, [1, 0], 0),
    ]  # fmt: skip
    assert (encoded.classes("kind"), encoded.classes("n")) == (["cat", "dog", "yak"], ["9", "10", "100"])
    assert len(encoded.filter("kind = 1")) == 2
    batch = next(iter(hr.Loader(ds.select([2, 4]).encode_labels("kind"), 2, output="numpy")))
    assert batch["kind"].dtype == np.int64 and batch["kind"].tolist() == [2, 1]
    assert ds.select([0, 1]).encode_labels("kind", ["dog", "cat"])[:]["kind"].tolist() == [0, 1]
    joined = ds.select([2]).join({"n": [9, 10, 100], "name": ["x", "y", "z"]}, on="n")
    assert joined.encode_labels("name")[0]["name"] == 2
    with pytest.raises(hr.Error, match='"yak", which is none of the classes'):
        ds.encode_labels("kind", ["dog", "cat"])
    with pytest.raises(hr.Error, match="whose classes have names"):
        ds.classes("kind")


def test_held_out_data_does_not_number_its_own_labels(tmp_path):
    write(tmp_path, {"train.csv": "n,kind\n0,cat\n1,dog\n", "val.csv": "n,kind\n2,dog\n"})
    train = hr.open(tmp_path / "train.csv").encode_labels("kind")
    for val in hr.open(tmp_path / "val.csv"), hr.open(tmp_path, split="val"):
        with pytest.raises(hr.Error, match=r"pass classes=train\.classes"):
            val.encode_labels("kind")
        assert val.encode_labels("kind", train.classes("kind"))[0]["kind"] == 1


@pytest.mark.parametrize("first", ["train.csv", "fold0.csv"])
@pytest.mark.parametrize("place", ["{}/", "{}/lists.zip::"])
def test_a_list_of_any_name_does_not_number_labels_otherwise_than_one_beside_it(tmp_path, first, place):
    lists = {
        first: "n,kind\n0,ant\n1,bee\n2,cow\n",
        "later.csv": "n,kind\n3,cow\n",
        "all.csv": "n,kind\n4,bee\n5,ant\n",
    }
    write(tmp_path, lists)
    zipped(tmp_path / "lists.zip", lists)
    with pytest.raises(hr.Error, match=rf"later\.csv has other labels.*{first}.*classes=train\.classes"):
        hr.open(place.format(tmp_path) + "later.csv").encode_labels("kind")
    for name, number in (first, 0), ("all.csv", 1):
        assert hr.open(place.format(tmp_path) + name).encode_labels("kind")[0]["kind"] == number


def test_lists_of_one_program_do_not_number_labels_differently(tmp_path):
    write(tmp_path, {"a/x.csv": "n,sort\n0,ant\n1,bee\n", "b/x.csv": "n,sort\n2,bee\n", "val/x.csv": "n,sort\n2,bee\n"})
    train = hr.open(tmp_path / "a/x.csv").encode_labels("sort")
    with pytest.raises(hr.Error, match=r"b/x\.csv has other labels.*a/x\.csv"):
        hr.open(tmp_path / "b/x.csv").encode_labels("sort")
    del train
    assert hr.open(tmp_path / "b/x.csv").encode_labels("sort").classes("sort") == ["bee"]
    with pytest.raises(hr.Error, match="is for validation"):
        hr.open(tmp_path / "val/x.csv").encode_labels("sort")


def test_a_kaggle_competition_as_it_is_downloaded(tmp_path):
    rows = "id_code,diagnosis\n" + "".join(f"00{i},{['mild', 'none'][i % 2]}\n" for i in range(6))
    files = {f"train_images/00{i}.png": png(i) for i in range(6)}
    zipped(tmp_path / "contest.zip", {"train.csv": rows, "test.csv": "id_code\n9\n", **files}, zipfile.ZIP_DEFLATED)
    ds = hr.open(f"{tmp_path}/contest.zip::train.csv").encode_labels("diagnosis")
    batch = ds.files(image="train_images/{id_code}.png").decode(image=hr.Image(2))[:]
    assert batch["image"][:, 0, 0, 0].tolist() == list(range(6)) and batch["diagnosis"].tolist() == [0, 1] * 3
