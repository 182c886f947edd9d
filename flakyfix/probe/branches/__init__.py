"""Records the steps that a test takes in the functions of the project's library."""
