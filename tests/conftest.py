import itertools
import signal
from pathlib import Path

import counting_relay
import local_s3
import numpy  # noqa: F401  (before pyarrow, so that conda's C++ runtime is the one loaded, as PyTorch needs)
import pytest
from headrace._media import apart

pytest.register_assert_rewrite("launching")

_buckets = itertools.count()

# A shell's background job starts with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def clean_environment(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module", autouse=True)
def no_decoder_left():
    """The process that lookups decode in lasts as long as its thread, and other modules count processes and files."""
    yield
    apart._helpers.own = None


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with local_s3.serve(tmp_path_factory.mktemp("minio")) as variables:
        yield variables


class Bucket:
    def __init__(self, variables):
        self.variables = variables
        self.client = local_s3.client(variables)
        self.name = f"bucket-{next(_buckets)}"
        self.url = f"s3://{self.name}"
        self.client.create_bucket(Bucket=self.name)

    def upload(self, folder, prefix="data"):
        """Copies a folder, and returns its URL."""
        for file in Path(folder).rglob("*"):
            if file.is_file():
                self.put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())
        return f"{self.url}/{prefix}"

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def download(self, folder):
        for entry in self.client.list_objects_v2(Bucket=self.name)["Contents"]:
            (folder / entry["Key"]).parent.mkdir(parents=True, exist_ok=True)
            self.client.download_file(self.name, entry["Key"], str(folder / entry["Key"]))


@pytest.fixture
def s3(minio, monkeypatch):
    """An empty bucket in a real S3 server, which the AWS_* variables lead to."""
    for name, value in minio.items():
        monkeypatch.setenv(name, value)
    return Bucket(minio)


@pytest.fixture
def sent(s3, monkeypatch):
    """The lengths of all that the S3 server sends to any of Headrace's processes, headers included."""
    with counting_relay.serve(s3.variables["AWS_ENDPOINT_URL"]) as (url, lengths):
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        yield lengths


@pytest.fixture
def corpus():
    folder = Path(__file__).parents[2] / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("the corpus of public files is not beside the checkout, in ../shared/corpus")
    return folder
