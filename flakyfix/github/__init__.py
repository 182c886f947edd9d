"""The pull-request bot. `run` holds no token, and `post` runs no test."""
