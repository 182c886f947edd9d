"""The pull-request bot. `run` holds the pull request's code and no token; `post` holds the token and runs no code."""
