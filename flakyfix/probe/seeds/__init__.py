"""The parts behind `seeds.SEEDER`. docs/observed.md says what they do."""
