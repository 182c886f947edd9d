"""Finds what the first run of a test shows about its time, and the source does not."""

from dataclasses import dataclass, field

from flakyfix.core.knobs import Knob
from flakyfix.core.profiles import Profile
from flakyfix.core.trials import Case
from flakyfix.run.observations import recall_observation, recall_profile
from flakyfix.run.workspace import Workspace
from flakyfix.scan import Scan


@dataclass(frozen=True)
class Discovery:
    profile: Profile = field(default_factory=Profile)
    knobs: tuple[Knob, ...] = ()  # candidates to add to the source, the likeliest first


def discover(workspace: Workspace, scan: Scan, case: Case) -> Discovery:
    """Runs nothing. It has no knobs until a case of the function has had its look."""
    observation = recall_observation(workspace.runner, case)
    if observation is None:
        return Discovery(recall_profile(workspace.runner, case))
    # Imported late, as libcst takes longer to import than many commands to run.
    from flakyfix.scan.additions import added_knobs

    knobs = added_knobs(scan, workspace.settings, case.function, observation)
    return Discovery(observation.profile, knobs)
