"""Where a loader is. The engine makes each state, and they are kept here so that they outlive it."""

from typing import Any

from ._stream import Delivery

State = dict[str, Any]

# So many looks in a row are a loop that takes one batch of each pass.
_MOST_LOOKS = 2


class Place:
    def __init__(self) -> None:
        self.epoch = 0
        # After the last batch that was handed over, and before it. None stands for the start of the epoch.
        self.state: State | None = None
        self.before: State | None = None
        # Set once a pass's last batch is handed over: a loop that takes `len(loader)` batches never asks for more.
        self.following: State | None = None
        self._start: State | None = None
        self._restored = False
        # The epoch that a trainer last named, and the pass that began for it.
        self._named: int | None = None
        self._begun = 0
        # A trainer that resumes at the end of a pass must not be given its empty rest as an epoch.
        self._skips_empty_pass = self._has_skipped = False
        # The batches handed over in a pass that is not finished, and the passes in a row that were left after one.
        self.handed = self._looks = 0
        self._began_at: State | None = None

    @property
    def is_stuck(self) -> bool:
        """Whether pass after pass was left after its first batch."""
        return self.handed == 1 and self._looks >= _MOST_LOOKS

    def settle(self, is_alone: bool) -> None:
        """Decides where a new pass starts, if the last one was not read to its end.

        One batch is a look, which changes nothing, as the other ranks may not have taken it.
        """
        looks = self._looks + 1 if self.handed == 1 else 0
        if self.following is not None or self.handed > 1 or (is_alone and self.is_stuck):
            self.choose(self.epoch + 1)
        else:
            self.choose(self.epoch)
        self._looks = looks

    def choose(self, epoch: int) -> None:
        if self.handed == 1 and self._began_at is not None and self.following is None:
            self.state, self._restored = self._began_at, True
        if epoch != self.epoch:
            self._start = self.state = self.following if epoch == self.epoch + 1 else None
            self.epoch, self._restored = epoch, False
        self.following, self.handed = None, 0

    def restore(self, state: State) -> None:
        self.epoch, self.state, self.before = state["epoch"], state, state
        self._start = self.following = None
        self.handed = 0
        self._restored, self._skips_empty_pass, self._has_skipped = True, False, False

    def start_at(self, state: State | None) -> None:
        """Makes this pass start, or go on, at a place in other data."""
        self._start = self.state = state
        self._restored, self._began_at = self._restored and bool(state and state["taken"]), None

    def epoch_for(self, named: int) -> int | None:
        """The epoch to choose when a trainer names one, or None to go on from a restored place.

        That place outranks the trainer's count, which may be one ahead of it. Later epochs go on from it.
        """
        last, self._named = self._named, named
        # Resumed at an epoch's end under max_steps, Lightning takes one batch and calls that an epoch.
        if self._has_skipped and self.following is None and self.epoch == self._begun:
            self._restored = True
        self._has_skipped = False
        if self._restored:
            self._skips_empty_pass, self._begun, self.handed = True, self.epoch, 0
            return None
        self._begun = named if last is None else max(0, self._begun + named - last)
        return self._begun

    def first_state(self) -> State | None:
        """Where a new pass starts."""
        return self.state if self._restored else self._start

    def begin_pass(self) -> None:
        self.state, self.handed = self.first_state(), 0
        self._began_at = self.state if self._restored else None
        self._skips_empty_pass &= self._restored
        self._restored, self._begun = False, self.epoch

    def advance(self, delivery: Delivery) -> bool:
        """Says whether this ends a pass that is to be skipped."""
        self.before, self.state, self.following = self.state, delivery.state, delivery.following
        may_skip, self._skips_empty_pass = self._skips_empty_pass, False
        self.handed = self.handed + 1 if delivery.rows else 0
        if delivery.rows:
            return False
        self.epoch, self._start = delivery.state["epoch"], delivery.state
        self._has_skipped |= may_skip
        return may_skip
