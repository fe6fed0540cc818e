"""Newer data that waits for the epoch to end, and its part in a loader's state."""

from typing import Any, NamedTuple

from . import _growth
from ._chain import Chain
from ._engine import ArgumentError, Error
from ._place import State

_KEY = "refresh"


class Refresh(NamedTuple):
    chain: Chain
    # Whether an endless stream leaves its epoch unfinished.
    restarts: bool = False

    def noted_in(self, state: State) -> State:
        return {**state, _KEY: {"sources": _growth.sightings_of(self.chain), "restart": self.restarts}}

    def batches_before(self, state: State | None, options: dict[str, Any]) -> int | None:
        """How many an endless stream needs to reach the end of the step in which its epoch ends.

        None means that the next pass takes the new data in.
        """
        if self.restarts or not state or not _has_epochs(state, options):
            return None
        of_all_ranks: int = options["batch_size"] * options["world_size"]
        step = of_all_ranks * options["accumulate"]
        begun = state["taken"] % state["step"]
        before_step = _taken(state) - begun
        if not begun and before_step < step:
            return 0
        left: int = state["samples"] - before_step if before_step >= 0 else -before_step
        return int(-(-left // step) * step - begun) // of_all_ranks

    def start_after(self, state: State | None, options: dict[str, Any]) -> State | None:
        """Where the new data begins. None is the start of the pass."""
        if state and "parts" in state:  # a mix's other sources go on where they are
            return dict(self.chain.call("state", loader=options, state=state))
        if not state or not _has_epochs(state, options):
            return None
        # The stream begins an epoch, and the pass goes on.
        ended, taken = state["position"]["epoch"], _taken(state)
        epoch = ended + (taken >= min(state["step"], state["samples"]))
        start = self.chain.call("state", loader=options, epoch=epoch)
        if self.chain.counted:
            start = self.chain.call("skip", loader={**options, "steps": 0, "drop_last": False}, state=start, batches=0)
        earlier = state.get("earlier", 0) + ended * state["samples"] + taken - epoch * max(0, start["samples"])
        return {**start, "earlier": earlier, **{key: state[key] for key in ("epoch", "taken", "step")}}


def _has_epochs(state: State, options: dict[str, Any]) -> bool:
    """Whether this is a place in an endless stream of counted data."""
    return bool(options["steps"]) and "position" in state and state["samples"] > 0


def _taken(state: State) -> int:
    """The samples so far of the data's epoch."""
    return sum(cut["taken"] for cut in state["position"]["cuts"] + state["position"].get("earlier", []))


def refuse_unfinished(chain: Chain, steps: int) -> None:
    """Some streams have no point at which every sample has come once."""
    if chain.outline["format"] == "mix":
        cause, remedy = "a mix's datasets end their epochs apart", "add the new files to the mix as another dataset"
    elif steps and not chain.counted:
        cause, remedy = "under steps= the lanes of uncounted data end apart", "leave steps= out or use counted data"
    else:
        return
    raise ArgumentError(
        f"a refresh of {chain.label} would repeat some samples before others have come, as {cause}: "
        f"{remedy}, or call refresh(restart=True) to begin the changed data again"
    )


def as_noted(opened: Chain, state: Any) -> tuple[Chain, Refresh | None]:
    """The data that a state, which may be gathered, was reading, and what it was about to take in."""
    states = state.get("processes", [state]) if isinstance(state, dict) else state
    notes = [each.pop(_KEY) for each in states if isinstance(each, dict) and _KEY in each]
    if not notes:
        return _growth.as_saved(opened, state), None
    if (newer := _growth.as_seen(opened, notes[0]["sources"])) is None:
        raise Error(
            f"the state was about to take in other data than {opened.label} can give, after a refresh(): "
            "open it as that run did, with no fixed version=, and with the files that it saw first by name"
        )
    return _growth.as_saved(opened, state, in_mixes_too=True), Refresh(newer, notes[0]["restart"])
