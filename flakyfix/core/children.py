"""How flakyfix starts the processes that work for it."""

import subprocess
from typing import Any

# The options of `Popen` that keep Ctrl-C from a child. The first Ctrl-C lets flakyfix
# finish its step, and a run that it cut off would look like a failure of the test.
OUT_OF_REACH_OF_CTRL_C: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # for Windows
}
