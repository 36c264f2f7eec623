"""What a check reports, and how rarely each may be wrong."""

from __future__ import annotations

import math
from enum import Enum
from typing import NamedTuple

# The chance that each check flags sound data, which is shared among all that it tries. Influence has its
# level twice: for single rows, and for groups.
LEVELS = {
    "breusch_pagan": 0.01,
    "reset": 0.02,
    "breusch_godfrey": 0.005,
    "jarque_bera": 0.005,
    "influence": 0.005,
    "outliers": 0.01,
    "lack_of_fit": 0.005,
    "box_cox": 0.002,
}
CHECKING = "Checking the assumptions"  # how a refusal names `check` and `diagnose` alike


class Verdict(Enum):
    FLAGGED = "flagged"
    NOTED = "noted"  # worth knowing, but harmless, allowed for, or the result of another fault
    CLEAR = "clear"
    UNTESTED = "not tested"


class Remedy(NamedTuple):
    """What to do about a finding. `lead` is the start of a sentence that either of the others completes."""

    lead: str
    call: str  # Python, in which `fit` is the fit and `data` its data
    command: str  # the same for the command line; empty where it has no such thing

    def words(self, *, command: bool = False) -> str:
        how = self.command if command else self.call
        return f"{self.lead} {how}" if how else ""


class Finding(NamedTuple):
    """`statistic` and `p` are those of the textbook test that the check is named for."""

    check: str
    verdict: Verdict
    sentence: str
    remedy: Remedy | None = None
    statistic: float = math.nan
    p: float = math.nan

    @property
    def flagged(self) -> bool:
        return self.verdict is Verdict.FLAGGED

    def advice(self, *, command: bool = False) -> str:
        """The sentence, and then the remedy for Python or for the command line."""
        return f"{self.sentence} {self.remedy.words(command=command) if self.remedy else ''}".strip()

    def measured(self, statistic: float, p: float = math.nan) -> Finding:
        return self._replace(statistic=statistic, p=p)


def untested(check: str, reason: str) -> Finding:
    return Finding(check, Verdict.UNTESTED, f"Not tested: {reason}.")


def percent(share: float) -> str:
    return f"{share:.0%}" if abs(share) >= 0.01 else f"{100 * share:.1g}%"


def chance(p: float) -> str:
    return f"p = {min(p, 1):.1g}" if p >= 1e-15 else "p < 1e-15"
