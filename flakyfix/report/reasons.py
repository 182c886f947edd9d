"""Gives a result its reason, with the verdict and the words of reasons.toml."""

from dataclasses import replace
from typing import cast

from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal
from flakyfix.core.results import TestResult, Verdict
from flakyfix.report.remarks import sentences, words


def explanation(reason: Reason) -> tuple[Verdict, str, str]:
    """The verdict of `tune`, the sentence and the remedy."""
    table = sentences("reasons.toml")
    (verdict,) = (verdict for verdict in table if reason in table[verdict])
    entry = table[verdict][reason]
    return cast(Verdict, verdict), entry["sentence"], entry["remedy"]


def refused(result: TestResult, refusal: Refusal | None) -> TestResult:
    if refusal is None:
        return result
    verdict, sentence, remedy = explanation(refusal.reason)
    return replace(
        result,
        verdict=verdict,
        reason=refusal.reason.value,
        message=f"{sentence}\n{words(refusal.detail)}".strip(),
        detail=words(refusal.detail, brief=True).strip(),
        remedy=remedy,
    )
