"""The order of the pairing steps. Each takes what the earlier ones left, and none undoes a pair."""

from __future__ import annotations

from mltool.compare.pairing.by_context import pair_by_context
from mltool.compare.pairing.by_likeness import pair_by_likeness
from mltool.compare.pairing.by_value import pair_by_value
from mltool.compare.pairing.folds import pair_folds, unpaired_norms
from mltool.compare.pairing.ledger import Ledger


def pair_the_rest(ledger: Ledger) -> None:
    """Everything after names."""
    norms = unpaired_norms(ledger)
    vectors = {entry for norm in norms for entry in norm.vectors.values()}
    pair_by_context(ledger, held_back=vectors)
    pair_by_value(ledger, held_back=vectors)
    pair_folds(ledger, norms)
    if norms:
        pair_by_context(ledger, held_back=())
        pair_by_value(ledger, held_back=())
    pair_by_likeness(ledger)
