"""No error shows a secret, however its URL is mistyped."""

import traceback

import headrace as hr
import pytest
from support import cli, write_shards

MISTYPED = ["http:/me:HUSH@{}/a.tar", "{}/a.tar?X-Amz-Signature=HUSH", "http://{}/a.tar&X-Amz-Signature=HUSH"]


@pytest.fixture(params=MISTYPED)
def address(request, s3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param.format(s3.variables["AWS_ENDPOINT_URL"].removeprefix("http://"))


def test_python(tmp_path, address):
    data = write_shards(tmp_path / "data", [2])
    uses = [
        lambda: hr.open(address),
        lambda: hr.open(address, "lance"),
        lambda: hr.open([data, address]),
        lambda: hr.open(data, index=address),
        lambda: hr.open(data).join(address, "id"),
    ]
    for use in uses:
        with pytest.raises(hr.Error) as raised:
            use()
        assert "HUSH" not in "".join(traceback.format_exception(raised.value))


def test_the_command_line(tmp_path, address):
    data = write_shards(tmp_path / "data", [2])
    for arguments in (
        ["info", address],
        ["pack", data, address],
        ["index", data, "--output", address],
        ["info", data, "--storage-option", "token:HUSH"],
        [address],
    ):
        result = cli(*arguments, check=False)
        assert result.returncode != 0 and "HUSH" not in result.stdout + result.stderr, arguments
    assert list(tmp_path.iterdir()) == [data]


def test_odd_local_names_still_open(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("12:30@lab", "a?token=1"):
        assert len(hr.open(write_shards(tmp_path / name, [2]).name)) == 2
    assert len(hr.open("12:30@lab/*.tar")) == 2
