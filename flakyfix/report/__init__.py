"""Words for people: the summary, Markdown, the page, patch headers, the bot's posts."""
