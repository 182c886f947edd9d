"""The guards, one to a module, and the order in which they are applied.

To add one, write its module with a `GUARD`, and list that below.
"""

from flakyfix.proof.guards import (
    assertions,
    bounds,
    branches,
    faults,
    headroom,
    meaning,
    named_bug,
    own_seed,
    randomness,
    sample,
    saving,
    sensitivity,
    sizes,
    unread,
)

# These need a few runs of the changed test, and one of the original.
FIRST_GUARDS = (
    sizes.GUARD,
    sample.GUARD,
    randomness.GUARD,
    assertions.GUARD,
    bounds.GUARD,
)
# The cheapest first. Those that inject faults need the branches that are covered.
LATER_GUARDS = (
    sensitivity.EARLY_GUARD,
    headroom.GUARD,
    own_seed.GUARD,
    saving.GUARD,
    branches.GUARD,
    sensitivity.GUARD,
    named_bug.GUARD,
    faults.GUARD,
    meaning.GUARD,
    unread.GUARD,
)
# A test that did not run before the change has no strength to compare.
STRENGTH_PART = 3
