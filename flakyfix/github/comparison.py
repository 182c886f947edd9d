"""Which commit a pull request is compared with, so that only its own work counts."""

from typing import NamedTuple

from flakyfix.core.errors import UserError
from flakyfix.git import publish
from flakyfix.git.checkout import Checkout
from flakyfix.github.event import Event

_FULL_CHECKOUT = (
    "Give actions/checkout `ref: ${{ github.event.pull_request.head.sha }}` and"
    " `fetch-depth: 0`."
)


class Comparison(NamedTuple):
    """How the checkout stands to the event."""

    base: str | None = None  # None without a pull request
    merged: bool = False  # the checkout is GitHub's merge commit


def find(checkout: Checkout, event: Event) -> Comparison:
    """Raises if the checkout is at another commit, or lacks the history to tell."""
    current = checkout.commit("HEAD")
    if current == event.head and event.base is None:
        return Comparison()
    if current == event.head and event.base:
        return Comparison(_fork_point(checkout, event.base, event.base_branch))
    if current and event.base:
        parents = publish.parents(checkout.root, current)
        if parents[1:] == [event.head]:
            # This may be a later commit than the event's base, if the branch moved.
            _require_parent(checkout, current, parents[0])
            return Comparison(parents[0], merged=True)

    remedy = _FULL_CHECKOUT if event.base else "Give actions/checkout no `ref`."
    message = f"The checkout is at {current}, but the event is for {event.head}."
    raise UserError("wrong-checkout", message, remedy)


def _fork_point(checkout: Checkout, base: str, base_branch: str | None) -> str:
    """The last commit of the base branch that the pull request holds."""
    fork = checkout.merge_base(base, "HEAD")
    if fork is None:
        raise _shallow_checkout(base)
    # The event's base may be older than what the author has merged in since.
    tip = base_branch and checkout.commit(f"refs/remotes/origin/{base_branch}")
    if not tip:
        return fork
    later = checkout.merge_base(tip, "HEAD")
    if later is None:
        raise _shallow_checkout(tip)
    # A pull request that is merged already would be compared with itself.
    if later != checkout.commit("HEAD") and checkout.merge_base(fork, later) == fork:
        return later
    return fork


def _require_parent(checkout: Checkout, merge: str, parent: str) -> None:
    """By default, actions/checkout fetches the merge commit and nothing before it."""
    if checkout.merge_base(parent, merge) is None:
        publish.fetch_parents(checkout.root, merge)
    if checkout.merge_base(parent, merge) is None:
        raise _shallow_checkout(parent)


def _shallow_checkout(commit: str) -> UserError:
    message = f"The checkout lacks the history that leads to {commit}."
    return UserError("shallow-checkout", message, _FULL_CHECKOUT)
