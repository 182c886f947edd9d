"""Knobs in the JSON, TOML and YAML files that tests read."""
