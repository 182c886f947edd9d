"""The parts behind `seeds.SEEDER`. docs/seeds.md says what they do for the user."""
