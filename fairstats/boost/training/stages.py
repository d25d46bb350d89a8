"""The two stages of boosting: without the bounds, and then towards them. Each stops early, and keeps its best round."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairstats.boost.boosters import Boosters, Penalty, Snapshot
from fairstats.boost.settings import TreeSettings
from fairstats.boost.training.multipliers import MultiplierController
from fairstats.core.arrays import Array
from fairstats.errors import InputError

# A round that lowers the deviance by less than this share of it is no improvement.
PROGRESS = 2e-5
# The search for the bounds ends after this many rounds without coming nearer to them.
STALLED = 150
# If the bounds are unmet after so many rounds in which most boosters found no split, weaker splits are accepted.
IDLE = 10
# To count as nearer, a round's shortfall must be less than this share of the least so far.
NEARER = 0.98
# A rate may pass its limit by this much. Past that, a round that is nearer the limit is better than one of less
# deviance.
OVERSHOOT = 0.002
# Each round towards the bounds also shrinks all earlier trees, by this share of the learning rate. A tree that keeps a
# sign could not otherwise undo what those made of a proxy.
FORGETTING = 0.15


@dataclass(frozen=True, eq=False)
class FeasibleRound:
    """A round that is within the bounds.

    Attributes
    ----------
    training_limits, is_binding : for each part, the limits that were steered to then, and which were being pushed
    overshoot : how far a rate had passed its limit, or `OVERSHOOT` if that is more
    """

    snapshot: Snapshot
    training_limits: list[Array]
    is_binding: list[Array]
    overshoot: float = OVERSHOOT

    def is_beaten_by(self, overshoot: float, deviance: float) -> bool:
        if overshoot != self.overshoot:
            return overshoot < self.overshoot
        return deviance < self.snapshot.deviance * (1 - 10 * PROGRESS)


class StagewiseFit:
    """Grows the boosters, and keeps the `history` of their mean deviance out of fold.

    `constant_deviance` is that of a model that predicts nothing, and `on_round` is called after every round.
    """

    def __init__(
        self, boosters: Boosters, settings: TreeSettings, constant_deviance: float, on_round: Callable[[], object]
    ) -> None:
        self.boosters = boosters
        self.settings = settings
        self.constant_deviance = constant_deviance
        self.on_round = on_round
        self.history: list[float] = []

    def _grow(self, penalty: Penalty | None) -> tuple[Array, float]:
        """Add a round, and give the scores out of fold with their deviance."""
        self.boosters.grow(penalty)
        scores = self.boosters.out_of_fold()
        deviance = self.boosters.deviance(scores)
        self.history.append(deviance)
        self.on_round()
        return scores, deviance

    def without_bounds(self) -> Snapshot:
        """The best round. The boosters are left a little past it."""
        boosters = self.boosters
        scores = boosters.out_of_fold()
        best = boosters.snapshot(scores, boosters.deviance(scores))
        while boosters.rounds < min(best.round + self.settings.patience, self.settings.most_rounds):
            scores, deviance = self._grow(None)
            if deviance < best.deviance * (1 - PROGRESS):
                best = boosters.snapshot(scores, deviance)

        if best.deviance >= self.constant_deviance * (1 - PROGRESS):
            raise InputError("Out of fold, the trees predict no better than a constant. Add predictors, or rows.")
        return best

    def towards_bounds(self, controller: MultiplierController) -> FeasibleRound:
        """Go on from where the boosters are, and give the best round that is within the bounds."""
        boosters = self.boosters
        scores = boosters.out_of_fold()
        sizes = boosters.derivative_sizes(scores)
        rates = controller.group_rates(scores)
        slacks = controller.slacks(rates, boosters)

        first_values = rates.values
        nearest_values = first_values
        least_shortfall = np.inf
        best: FeasibleRound | None = None
        last_round = boosters.rounds + self.settings.most_rounds
        give_up_round = boosters.rounds + STALLED

        while boosters.rounds < min(last_round, give_up_round):
            boosters.shrink(1 - FORGETTING * self.settings.values["learning_rate"])
            scores, deviance = self._grow(controller.next_penalty(rates, slacks, sizes))
            rates = controller.group_rates(scores)
            slacks = controller.slacks(rates, boosters)
            shortfall = -np.minimum(np.concatenate(slacks), 0).sum()

            if shortfall == 0:
                overshoot = max(controller.overshoot(slacks), OVERSHOOT)
                if best is None or best.is_beaten_by(overshoot, deviance):
                    snapshot = boosters.snapshot(scores, deviance)
                    best = FeasibleRound(snapshot, controller.training_limits, controller.is_binding, overshoot)
                    give_up_round = boosters.rounds + self.settings.patience
            elif best is None and shortfall < NEARER * least_shortfall and deviance < self.constant_deviance:
                least_shortfall = shortfall
                is_met_out_of_fold = controller.is_met(rates)
                nearest_values = controller.worse_values(rates, boosters) if is_met_out_of_fold else rates.values
                give_up_round = boosters.rounds + STALLED
            elif best is None and boosters.idle_rounds >= IDLE:
                boosters.accept_weaker_splits()

        if best is None:
            raise controller.unmet_error(nearest_values, first_values)
        return best
