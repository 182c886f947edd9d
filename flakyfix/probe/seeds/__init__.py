"""Gives each run random numbers of its own. `seeder.SEEDER` leads the other parts."""
