"""The pull-request bot: `pr_bot.py run --out DIR`, then `pr_bot.py post --from DIR`.

See docs/bot.md.
"""

import sys

from flakyfix.github.main import main

if __name__ == "__main__":
    sys.exit(main())
