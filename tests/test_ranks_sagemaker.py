"""A SageMaker job's variables and files, around local folders."""

import json
import os

import headrace as hr
import pytest
from headrace.integrations import sagemaker
from support import flat, real, write_shards


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Sets up the channel "train", and returns its folder."""

    def set_up(mode="File", distribution="FullyReplicated", hosts=2, host=1):
        channels = {"train": {"TrainingInputMode": mode, "S3DistributionType": distribution}}
        monkeypatch.setenv("SM_INPUT_DATA_CONFIG", json.dumps(channels))
        monkeypatch.setenv("SM_CHANNEL_TRAIN", str(tmp_path / "train"))
        monkeypatch.setenv("SM_HOSTS", json.dumps([f"algo-{i + 1}" for i in range(hosts)]))
        monkeypatch.setenv("SM_CURRENT_HOST", f"algo-{host}")
        return tmp_path / "train"

    return set_up


def test_hosts_divide_a_replicated_channel(job):
    write_shards(job(), [20, 20])
    seen = []
    for host in 1, 2:
        job(host=host)
        seen += flat(map(real, hr.Loader(hr.open(sagemaker.channel("train")), 5, True, output="numpy")))
    assert sorted(seen) == list(range(40))
    with pytest.raises(hr.Error, match=r"\['train'\].*SM_CHANNEL_TEST"):
        sagemaker.channel("test")


def test_a_sharded_channel_is_never_divided_twice(job, tmp_path, monkeypatch):
    folder = write_shards(job(distribution="ShardedByS3Key"), [20, 20])
    other = hr.open(write_shards(tmp_path / "train-other", [10]))
    monkeypatch.chdir(folder)
    for ds in hr.open(folder), hr.open("*.tar").select([1, 2]), hr.mix([other, hr.open(folder)]):
        for ranks in {}, {"rank": 1, "world_size": 2}:
            with pytest.raises(hr.Error, match=r"ShardedByS3Key.*FullyReplicated"):
                hr.Loader(ds, 1, output="numpy", **ranks)
    with pytest.raises(hr.Error, match="ShardedByS3Key"):
        sagemaker.channel("train")
    assert len(hr.Loader(other, 1, output="numpy")) == 5
    assert len(hr.Loader(hr.open(folder), 1, output="numpy", world_size=1)) == 40
    with monkeypatch.context() as patch:
        patch.setenv("LOCAL_WORLD_SIZE", "8")
        patch.setenv("LOCAL_RANK", "3")
        assert len(hr.Loader(hr.open(folder), 1, output="numpy", rank=3, world_size=8)) == 5
        for data_ranks in 2, 8:  # of two hosts, whose ranks share models
            with pytest.raises(hr.Error, match="ShardedByS3Key"):
                hr.Loader(hr.open(folder), 1, output="numpy", rank=1, world_size=data_ranks)
    job(distribution="ShardedByS3Key", hosts=1)
    assert len(hr.Loader(hr.open(sagemaker.channel("train")), 1, output="numpy")) == 40


def test_a_container_without_the_toolkit_has_files(tmp_path, monkeypatch):
    (tmp_path / "resourceconfig.json").write_text('{"current_host": "algo-2", "hosts": ["algo-1", "algo-2"]}')
    (tmp_path / "inputdataconfig.json").write_text('{"train": {"TrainingInputMode": "File"}}')
    monkeypatch.setenv("SM_INPUT_CONFIG_DIR", str(tmp_path))
    assert sagemaker.channel("train") == "/opt/ml/input/data/train"
    ds = hr.open(write_shards(tmp_path / "data", [10]))
    assert real(next(iter(hr.Loader(ds, 1, output="numpy")))) == [5]
    monkeypatch.setenv("SM_HOSTS", "algo-1,algo-2")
    with pytest.raises(hr.Error, match="SM_HOSTS does not hold the JSON"):
        hr.Loader(ds, 1, output="numpy")


def test_pipe_mode_is_refused(job):
    os.mkfifo(pipe := f"{job('Pipe')}_0")
    with pytest.raises(hr.Error, match=r"Pipe mode.*FastFile"):
        sagemaker.channel("train")
    with pytest.raises(hr.Error, match="cannot be read by range"):
        hr.open(pipe)


def test_fast_file_gets_long_reads_and_the_same_order(job, caplog, monkeypatch):
    ds = hr.open(write_shards(job(hosts=1), [512, 512], size=64_000))

    def epoch(mode, shuffle):
        job(mode, hosts=1)
        caplog.clear()
        loader = hr.Loader(hr.open(sagemaker.channel("train")), 4, shuffle, output="numpy")
        return list(map(real, loader)), loader.stats(), "LONG_READS" in caplog.text

    order, usual, advised = epoch("FastFile", True)
    assert advised and epoch("File", True)[::2] == (order, False)
    order, long, advised = epoch("FastFile", sagemaker.LONG_READS)
    assert not advised and epoch("File", sagemaker.LONG_READS)[0] == order
    assert sorted(flat(order)) == list(range(1024))
    assert long["bytes_read"] < 1.05 * ds._chain.info["bytes"]
    assert long["requests"] < usual["requests"] / 10
    assert long["bytes_read"] / long["requests"] > 1 << 20, long

    job("FastFile", hosts=1)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 16 << 20, "SC_PAGE_SIZE": 4096}.get)
    assert hr.Loader(ds, 4, output="numpy")._options()["memory"] == 4 << 30
    assert hr.Loader(ds, 4, output="numpy", memory="128MiB")._options()["memory"] == 128 << 20
