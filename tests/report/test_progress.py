from unittest import mock

from flakyfix.core.budget import Budget
from flakyfix.report.progress import Progress


def test_thousands_of_tests_print_a_screen_and_then_a_line_at_times(capsys):
    with mock.patch("flakyfix.report.progress.time") as clock:
        clock.monotonic.return_value = 0.0
        progress = Progress()
        for number in range(1, 5001):
            clock.monotonic.return_value = number / 100
            turn = progress.of_turn(f"test_{number}", Budget(9), (number, 5000), False)
            turn.stage("search")
    lines = capsys.readouterr().err.splitlines()
    assert 50 < len(lines) <= 60 and lines[0] == "[1/5000] test_1"
    assert "/5000] test_4" in lines[-1]
