# Tunes the slowest tests and keeps one pull request open.
# Only the second job can write, and it runs no test.
name: flakyfix weekly

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: flakyfix-weekly

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install -e . pytest # as your own test job does
      - uses: YOUR-ORG/flakyfix@main # your copy of flakyfix; pin it to a commit
        with:
          stage: run
          slowest: 10
          total-budget: 2h
      - uses: actions/upload-artifact@v4
        with:
          name: flakyfix
          path: ${{ runner.temp }}/flakyfix

  open-pr:
    needs: run
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: flakyfix
          path: ${{ runner.temp }}/flakyfix
      - uses: YOUR-ORG/flakyfix@main # the same commit as above
        with:
          stage: open-pr
