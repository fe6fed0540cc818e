"""What the launcher says: this process's rank, and how many ranks share its machine."""

import math
import os
import sys
import warnings
from typing import Any, NamedTuple

from . import _sagemaker, _slurm
from ._engine import ArgumentError

# The rank, the number of ranks, and the number on this machine.
_MPI = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"),
]


class Ranks(NamedTuple):
    rank: int
    world_size: int
    origin: str
    # Why the rank is only a stand-in so far. The number of ranks is right even then.
    doubt: str = ""


def torch_distributed() -> Any:
    """The module, if the program has initialised it."""
    module = sys.modules.get("torch.distributed")
    return module if module is not None and module.is_available() and module.is_initialized() else None


def distributed_jax() -> Any:
    """The module, if the program has joined several processes with it."""
    is_initialized = getattr(sys.modules.get("jax.distributed"), "is_initialized", None)
    return sys.modules["jax"] if is_initialized is not None and is_initialized() else None


def detect() -> Ranks:
    if distributed := torch_distributed():
        return Ranks(distributed.get_rank(), distributed.get_world_size(), "torch.distributed")
    if jax := distributed_jax():
        return Ranks(jax.process_index(), jax.process_count(), "jax.distributed")
    env = os.environ
    if "RANK" not in env and "LOCAL_RANK" in env and "WORLD_SIZE" in env:
        return _without_global_rank()
    if found := _from_variables("RANK", "WORLD_SIZE"):  # torchrun, Kubeflow
        return found
    # Before MPI and SLURM, whose variables a worker inherits from whatever started its Ray node.
    if ray := _ray_train():
        return Ranks(ray[0], ray[1], "Ray Train")
    for rank, size, local_size in _MPI:
        # srun sets PMI's variables in a shell too, but not the local size, as an mpirun from that shell does.
        if (found := _from_variables(rank, size)) and (local_size in env or not _slurm.is_interactive()):
            return found
    tasks = "SLURM_STEP_NUM_TASKS" if "SLURM_STEP_NUM_TASKS" in env else "SLURM_NTASKS"
    if _slurm.started_every_task() and (found := _from_variables("SLURM_PROCID", tasks)):
        return found
    host, hosts = _sagemaker.hosts()
    return Ranks(host, hosts, "SageMaker's hosts" if hosts > 1 else "the lack of any launcher")


def _from_variables(rank: str, size: str) -> Ranks | None:
    if rank in os.environ and size in os.environ:
        return Ranks(_number(rank), _number(size), f"{rank} and {size}")
    return None


def _without_global_rank() -> Ranks:
    """Lightning's own launcher sets no RANK, so past the first node the rank may be known only once `fit` runs."""
    rank, doubt = _number("LOCAL_RANK"), ""
    if "NODE_RANK" in os.environ and _number("NODE_RANK") > 0:
        if "LOCAL_WORLD_SIZE" in os.environ:
            rank += _number("NODE_RANK") * _number("LOCAL_WORLD_SIZE")
        else:
            doubt = "the environment has NODE_RANK but no RANK: set LOCAL_WORLD_SIZE, or pass rank= and world_size="
    return Ranks(rank, _number("WORLD_SIZE"), "LOCAL_RANK and WORLD_SIZE", doubt)


def _ray_train() -> tuple[int, int, int] | None:
    """The rank, the number of ranks and the number on this node. Only Ray's trainer for PyTorch sets variables."""
    if (get_context := getattr(sys.modules.get("ray.train"), "get_context", None)) is None:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # outside a worker, Ray Train's V1 API warns and says 0 of 1
            context = get_context()
            found = context.get_world_rank(), context.get_world_size(), context.get_local_world_size()
    except (RuntimeError, DeprecationWarning, ImportError):  # this is no worker of Ray Train
        return None
    return found if found[1] > 1 else None


def _number(name: str) -> int:
    try:
        return int(os.environ[name])
    except ValueError:
        raise ArgumentError(
            f"{name} is {os.environ[name]!r}, not a number: unset it, or pass rank= and world_size="
        ) from None


def _hint(name: str) -> int:
    """Zero for a variable that is absent or no count. Only speed depends on these."""
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() and len(text) <= 10 else 0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ranks_on_machine() -> int:
    return _neighbours()[0]


def ranks_on_cores() -> int:
    """How many ranks run on the cores that this one may use."""
    ranks, may_be_bound = _neighbours()
    if not may_be_bound:
        return ranks
    cores = _hint("SLURM_CPUS_ON_NODE") or os.cpu_count() or 1
    return min(ranks, math.ceil(ranks * usable_cores() / cores))


def _neighbours() -> tuple[int, bool]:
    """The ranks on this machine, and whether their launcher is one that binds each to some of the cores."""
    if ranks := _hint("LOCAL_WORLD_SIZE"):
        return ranks, False
    if ray := _ray_train():
        return ray[2], False
    for _, _, local_size in _MPI:
        if ranks := _hint(local_size):
            return ranks, True
    if _slurm.started_every_task() and (ranks := _slurm.tasks_on_node()) > 1:
        return ranks, True
    distributed = torch_distributed()
    world_size = max(1, distributed.get_world_size() if distributed else _hint("WORLD_SIZE"))
    if (hosts := _sagemaker.hosts()[1]) > 1 or "SM_HOSTS" in os.environ:
        return math.ceil(world_size / hosts), False
    return (world_size if os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1") else 1), False
