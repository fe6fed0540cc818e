"""Whether SLURM started this program once for each task. Its variables are also set where it did not."""

import os
import re
import sys
from pathlib import Path

# SLURM numbers a batch script and the shell of salloc from here on.
_FIRST_SPECIAL_STEP = 0xFFFFFFF0
_SHELL = re.compile(r"(ba|da|z|k|c|tc|fi)?sh|nu|xonsh|tmux|screen")


def started_every_task() -> bool:
    """A batch script and the shell of salloc are one process until they call srun."""
    step = os.environ.get("SLURM_STEP_ID")
    if step is None:
        return "SLURM_JOB_ID" not in os.environ
    return step.isdecimal() and int(step) < _FIRST_SPECIAL_STEP and not is_interactive()


def is_interactive() -> bool:
    """In `srun -n 8 --pty bash` only task 0 has a terminal, and what is typed there runs once."""
    env = os.environ
    if env.get("SLURM_PROCID") != "0":
        return False
    if "ipykernel" in sys.modules or hasattr(sys, "ps1"):
        return True
    # An srun or sbatch from that shell inherits the port, so the task's own command has the last word.
    return "SLURM_PTY_PORT" in env and _is_shell(env.get("SLURM_TASK_PID", ""))


def _is_shell(task: str) -> bool:
    """Whether a process is a shell with no script to run. In a container, only our own terminal can tell."""
    if not task.isdecimal():
        return True
    try:
        words = Path("/proc", task, "cmdline").read_text(errors="replace").rstrip("\0").split("\0")
    except OSError:
        return os.isatty(0) or os.isatty(2)
    last = next((word for word in reversed(words[1:]) if not word.startswith("-")), words[0])
    return bool(_SHELL.fullmatch(os.path.basename(last).lstrip("-"))) or words[1:2] == ["shell"]


def tasks_on_node() -> int:
    """Reads a list such as "4(x2),3", which has four tasks on each of two nodes, and three on the third."""
    env = os.environ
    node = int(env["SLURM_NODEID"]) if env.get("SLURM_NODEID", "").isdecimal() else 0
    counts = env.get("SLURM_STEP_TASKS_PER_NODE") or env.get("SLURM_TASKS_PER_NODE", "")
    for tasks, nodes in re.findall(r"(\d{1,9})(?:\(x(\d{1,9})\))?", counts):
        if (node := node - int(nodes or 1)) < 0:
            return int(tasks)
    return 0
