"""The vendors' own clients work against the servers that our stores are tested on, and dvc writes what we read."""

import hashlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import headrace as hr
import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))
import hubs as servers
from support import cli, payload, write_shards


@pytest.fixture(scope="module")
def hubs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hubs")
    with servers.serve(folder) as running, pytest.MonkeyPatch.context() as patch:
        quiet = {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        homes = {"HF_HOME": str(folder / "hf"), "KAGGLEHUB_CACHE": str(folder / "kagglehub")}
        for name, value in (running.variables() | quiet | homes).items():
            patch.setenv(name, value)
        yield running


@pytest.fixture
def hub_client(hubs, monkeypatch):
    client, constants = pytest.importorskip("huggingface_hub"), pytest.importorskip("huggingface_hub.constants")
    # Another test may have imported it under other variables.
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    return client.HfApi(endpoint=hubs.hub, token=hubs.token)


def test_we_read_what_huggingface_hub_wrote(hub_client, tmp_path):
    folder = write_shards(tmp_path / "data", [3, 3, 3, 300], size=20_000)  # the last goes up in parts
    (folder / "notes.txt").write_text("a small file, outside LFS")
    hub_client.create_repo("me/theirs", repo_type="dataset", private=True)
    for file in folder.iterdir():
        hub_client.upload_file(
            path_or_fileobj=file, path_in_repo=f"a b/{file.name}", repo_id="me/theirs", repo_type="dataset"
        )
    assert [sample["bin"] for sample in hr.open("hf://datasets/me/theirs/a b/*.tar")] == [
        payload(i, 20_000) for i in range(309)
    ]
    assert download(hub_client, "me/theirs", tmp_path) == {f"a b/{f.name}": f.read_bytes() for f in folder.iterdir()}


def download(client, repo, tmp_path):
    return {
        name: Path(client.hf_hub_download(repo, name, repo_type="dataset", cache_dir=tmp_path / "cache")).read_bytes()
        for name in client.list_repo_files(repo, repo_type="dataset")
    }


def test_huggingface_hub_reads_what_we_wrote(hub_client, tmp_path):
    source = write_shards(tmp_path / "data", [400], size=20_000)
    cli("pack", source, "hf://datasets/me/ours")
    cli("pack", source, tmp_path / "local")
    shards = {name: data for name, data in download(hub_client, "me/ours", tmp_path).items() if name.endswith(".tar")}
    assert shards and digests(shards.values()) == digests(f.read_bytes() for f in (tmp_path / "local").glob("*.tar"))
    assert len(hr.open("hf://datasets/me/ours")) == 400


def digests(contents):
    return sorted(hashlib.sha256(content).hexdigest() for content in contents)


@pytest.mark.parametrize("kind", ["dataset", "competition"])
def test_kagglehub_sees_what_we_see(hubs, kind, monkeypatch):
    kagglehub, sdk = pytest.importorskip("kagglehub"), pytest.importorskip("kagglesdk.kaggle_env")
    monkeypatch.setitem(sdk._env_to_endpoint, sdk.KaggleEnv.PROD, hubs.kaggle)
    handle, bundle = ("me/pets", "datasets/me/pets/1") if kind == "dataset" else ("pets", "competitions/pets")
    folder = hubs.folder / bundle
    files = {f"train/{i}.jpg": payload(i) for i in range(6)} | {"train.csv": b"n\n1\n2\n"}
    (folder / "train").mkdir(parents=True)
    with zipfile.ZipFile(f"{folder}.zip", "w") as archive, zipfile.ZipFile(folder / "train.csv.zip", "w") as table:
        table.writestr("train.csv", files["train.csv"])
        for name, data in files.items():
            (folder / name).write_bytes(data)
            archive.writestr(name, data)

    fetch = getattr(kagglehub, f"{kind}_download")
    table = fetch(handle, path="train.csv")
    assert list(hr.open(f"kaggle://{kind}s/{handle}/train.csv")) == list(hr.open(table))
    whole = fetch(handle, force_download=True)
    theirs = [sample["data"] for sample in hr.open(f"{whole}/train")]
    for spelling in ("train/", "train"):  # through the archive, and file by file
        assert [sample["data"] for sample in hr.open(f"kaggle://{kind}s/{handle}/{spelling}")] == theirs

    from kagglehub.clients import build_kaggle_client
    from kagglesdk.competitions.types.competition_api_service import ApiListDataFilesRequest
    from kagglesdk.datasets.types.dataset_api_service import ApiListDatasetFilesRequest

    with build_kaggle_client() as client:
        if kind == "dataset":
            request = ApiListDatasetFilesRequest()
            request.owner_slug, request.dataset_slug = handle.split("/")
            page = client.datasets.dataset_api_client.list_dataset_files(request)
        else:
            request = ApiListDataFilesRequest()
            request.competition_name = handle
            page = client.competitions.competition_api_client.list_data_files(request)
    listed = page.dataset_files if kind == "dataset" else page.files
    assert page.next_page_token and listed and all(file.total_bytes == len(files[file.name]) for file in listed)


def test_a_remote_that_dvc_pushed(tmp_path):
    pytest.importorskip("dvc")
    project, settings = tmp_path / "project", tmp_path / "settings"
    write_shards(project / "shards", [30, 30])
    settings.mkdir()
    (settings / "config").write_text("[core]\nanalytics = false\ncheck_update = false\n")
    quiet = {"DVC_NO_ANALYTICS": "1", "DVC_GLOBAL_CONFIG_DIR": str(settings), "DVC_SITE_CACHE_DIR": str(settings)}
    for command in ("init --no-scm", "remote add --default storage ../remote", "add shards", "push"):
        subprocess.run([sys.executable, "-m", "dvc", *command.split()], cwd=project, env=os.environ | quiet, check=True)
    (project / "shards").rename(tmp_path / "moved")
    (project / ".dvc/cache").rename(tmp_path / "cache")
    assert list(hr.open(project / "shards.dvc")) == list(hr.open(tmp_path / "moved"))


HUB_LOGIN = """
from huggingface_hub import constants
from huggingface_hub.utils import _auth
_auth._save_token(token="old", token_name="oauth-é", refresh_token="SECRET-refresh", expires_at=1000)
open(constants.HF_TOKEN_PATH, "w").write("old")
"""
HUB_TOKENS = """
from huggingface_hub.utils import _auth
print(_auth.get_token(), _auth._read_stored_tokens_full()["oauth-é"]["refresh_token"])
"""


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("we_refresh", [False, True])
def test_huggingface_hub_and_we_share_a_login(hub_client, tmp_path, monkeypatch, we_refresh):
    with servers.serve(tmp_path) as own:  # a server refreshes only once
        own.tell(f"me/login {write_shards(tmp_path / 'data', [3])}")
        monkeypatch.setenv("HF_ENDPOINT", own.hub)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.delenv("HF_TOKEN")
        python(HUB_LOGIN)
        if we_refresh:
            assert len(hr.open("hf://datasets/me/login")) == 3
        assert python(HUB_TOKENS).split() == [own.token, "SECRET-refresh-2"]
        assert len(hr.open(f"{own.hub}/datasets/me/login/resolve/main/shard-000.tar?download=true")) == 3


@pytest.mark.parametrize("we_refresh", [False, True])
def test_we_use_the_login_that_kagglesdk_saved(hubs, tmp_path, monkeypatch, we_refresh):
    sdk, logins = pytest.importorskip("kagglesdk"), pytest.importorskip("kagglesdk.kaggle_creds")
    monkeypatch.setitem(sdk.kaggle_env._env_to_endpoint, sdk.KaggleEnv.PROD, hubs.kaggle)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KAGGLE_API_TOKEN")
    login = logins.KaggleCredentials(sdk.KaggleClient(), refresh_token="SECRET-refresh")
    login.save()
    if not we_refresh:
        assert login.get_access_token() == hubs.token
    write_shards(hubs.folder / f"competitions/login{we_refresh:d}", [3])
    assert len(hr.open(f"kaggle://competitions/login{we_refresh:d}/shard-000.tar")) == 3
