"""A change to judge: each touched file before and after it, and the knobs that it edits."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.core.knobs import Knob, Number
from flakyfix.git import patches
from flakyfix.git.checkout import Checkout

Files = dict[str, bytes | None]


@dataclass(frozen=True)
class Revision:
    before: Files
    after: Files

    @classmethod
    def of_checkout(cls, checkout: Checkout, ref: str | None) -> "Revision":
        base = checkout.fork_point(ref) if ref else checkout.commit("HEAD")
        paths = [
            path
            for path in checkout.changed_since(base, deleted=True)
            if path.endswith(".py")
        ]
        before = {
            path: checkout.content(base, path) if base else None for path in paths
        }
        return cls(before, _on_disk(checkout, paths))

    @classmethod
    def of_patch(cls, checkout: Checkout, file: Path) -> "Revision":
        """The patch may be applied already."""
        if not file.is_file():
            raise UserError("bad-patch", f"There is no file {file}.")
        if file.stat().st_size > patches.MAX_PATCH_BYTES:
            raise UserError(
                "bad-patch", f"{file} is larger than {patches.MAX_PATCH_BYTES:,} bytes."
            )
        saved = file.read_bytes().removeprefix(codecs.BOM_UTF8)
        if b"\0" in saved[:100]:
            remedy = "PowerShell's > writes UTF-16; use `git diff --output FILE`."
            raise UserError(
                "bad-patch",
                f"{file} is UTF-16 or binary, which git cannot apply.",
                remedy,
            )
        saved += b"" if saved.endswith(b"\n") else b"\n"
        unix = saved.replace(b"\r\n", b"\n")
        errors = []
        for reverse in (False, True):
            for patch in dict.fromkeys(
                [saved, unix]
            ):  # an editor or a mail program may have changed the line ends
                try:
                    other = patches.patched(checkout.root, patch, reverse)
                except UserError as error:
                    errors.append(error)
                else:
                    present = _on_disk(checkout, list(other))
                    return cls(other, present) if reverse else cls(present, other)
        raise errors[0]

    def differing(self) -> list[str]:
        def lines(content: bytes | None) -> list[bytes] | None:
            return None if content is None else content.splitlines()

        return sorted(
            path
            for path in self.after
            if lines(self.before[path]) != lines(self.after[path])
        )

    def edited_knobs(
        self, old: Sequence[Knob], new: Sequence[Knob]
    ) -> dict[Knob, Number | None]:
        """The knobs of `new` that the change sets, each with its old value if it had one."""
        edited: dict[Knob, Number | None] = {}
        for path in self.differing():
            one, other = (
                (files[path] or b"").splitlines() for files in (self.before, self.after)
            )
            for tag, old_start, old_end, start, end in SequenceMatcher(
                None, one, other
            ).get_opcodes():
                were = [
                    k for k in old if k.path == path and old_start < k.line <= old_end
                ]
                for knob in (
                    k
                    for k in new
                    if tag != "equal" and k.path == path and start < k.line <= end
                ):
                    twin = next((k for k in were if k.name == knob.name), None)
                    if twin:
                        were.remove(twin)
                    # A new argument at a call overrides the default that reached the test before.
                    twin = twin or next(
                        (
                            k
                            for k in old
                            if k.name == knob.name and {*k.tests} & {*knob.tests}
                        ),
                        None,
                    )
                    if twin is None or twin.value != knob.value:
                        edited[knob] = twin.value if twin else None
        return edited


def _on_disk(checkout: Checkout, paths: Sequence[str]) -> Files:
    return {
        path: file.read_bytes() if (file := checkout.root / path).is_file() else None
        for path in paths
    }
