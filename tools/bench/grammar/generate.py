"""Draws one sentence of the grammar, and writes it out as a project."""

import math
import random
import re
import textwrap
from dataclasses import dataclass

from grammar.forms import ASSERTIONS, FIXED, SEEDINGS, SHARINGS, TOLERANCES

LIBRARY = "numerics.py"
SAMPLE_COUNTS = (6000, 8000, 10000)
# A fixed tolerance, in deviations of the original's noise: with no room for a cut,
# with some, and with much.
ROOMS = (30.0, 12.0, 3.5)
# Around 1, injected faults move the result. Around 0, few of them do.
CENTRES = (1.0, 0.0)
# Half of all tolerances are fixed, so that refusing every project is plainly wrong.
_TOLERANCE_WEIGHTS = (2, 1, 1)
# A sibling has room to lose half of its samples, but not what the main test can lose.
_SIBLING_ROOM = 7.0
# What people write when they scale a tolerance to the standard error.
_SCALED_DEVIATIONS = 6.0
# An original then sleeps for about a tenth of a second, well above a run's overhead.
_SECONDS_PER_SAMPLE = 1e-5


@dataclass(frozen=True)
class Recipe:
    """The choices that make one project. The first four are keys in `forms`."""

    assertion: str = "comparison"
    tolerance: str = FIXED
    seeding: str = "unseeded"
    sharing: str = "local"
    samples: int = SAMPLE_COUNTS[0]
    room: float = ROOMS[0]
    centre: float = CENTRES[0]

    def fixed_tolerance(self, is_sibling: bool) -> float:
        room = self.room
        if is_sibling:
            room = _SIBLING_ROOM
        return round(room / math.sqrt(self.samples), 4)

    def allowed_error(self, samples: float, is_sibling: bool) -> float:
        """The largest error of the estimate that a test lets pass."""
        if self.tolerance == FIXED:
            return self.fixed_tolerance(is_sibling)
        return _SCALED_DEVIATIONS / math.sqrt(samples)


def draw(seed: int) -> Recipe:
    generator = random.Random(seed)
    return Recipe(
        assertion=generator.choice(list(ASSERTIONS)),
        tolerance=generator.choices(list(TOLERANCES), _TOLERANCE_WEIGHTS)[0],
        seeding=generator.choice(list(SEEDINGS)),
        sharing=generator.choice(list(SHARINGS)),
        samples=generator.choice(SAMPLE_COUNTS),
        room=generator.choice(ROOMS),
        centre=generator.choice(CENTRES),
    )


def files_of(recipe: Recipe) -> dict[str, str]:
    """By path, the text of each of the project's files."""
    files = {"pytest.ini": "[pytest]\n", LIBRARY: _library(recipe)}
    for path, template in SHARINGS[recipe.sharing].files.items():
        text = _filled(template, recipe)
        if path.startswith("test_"):
            text = _paragraphs(
                "import numerics",
                SEEDINGS[recipe.seeding].module,
                ASSERTIONS[recipe.assertion].module,
                text,
            )
        files[path] = text
    return files


def _library(recipe: Recipe) -> str:
    seeding = SEEDINGS[recipe.seeding]
    functions = f"""
        def estimate(samples{seeding.parameters}):
            time.sleep(samples * {_SECONDS_PER_SAMPLE})
            noise = {seeding.noise}
            return {recipe.centre} + noise / samples**0.5


        def drift(samples):
            return samples / {recipe.samples}
    """
    return _paragraphs(
        "import time",
        seeding.library,
        textwrap.dedent(functions),
        ASSERTIONS[recipe.assertion].library,
    )


def _filled(template: str, recipe: Recipe) -> str:
    seeding = SEEDINGS[recipe.seeding]
    blocks = {
        "measure": f"{seeding.body}\nerror = estimate - {recipe.centre}",
        "main": _assertion(recipe, is_sibling=False),
        "sibling": _assertion(recipe, is_sibling=True),
    }

    def indented(match: re.Match[str]) -> str:
        return textwrap.indent(blocks[match["name"]], match["indent"])

    text = re.sub(r"(?m)^(?P<indent> +)\$(?P<name>\w+)$", indented, template)
    text = text.replace("$samples", str(recipe.samples))
    return text.replace("$more_samples", str(2 * recipe.samples))


def _assertion(recipe: Recipe, is_sibling: bool) -> str:
    tolerance = TOLERANCES[recipe.tolerance].format(
        fixed=recipe.fixed_tolerance(is_sibling), deviations=_SCALED_DEVIATIONS
    )
    return f"{tolerance}\n{ASSERTIONS[recipe.assertion].body}"


def _paragraphs(*texts: str) -> str:
    return "\n\n\n".join(text.strip("\n") for text in texts if text.strip()) + "\n"
