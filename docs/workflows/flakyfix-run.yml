# Runs a pull request's tests, with a read-only token and no secrets.
# flakyfix-post.yml comments.
name: flakyfix run

on:
  pull_request:
    paths: ["**.py"]

permissions:
  contents: read

concurrency:
  group: flakyfix-run-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install -e . pytest # as your own test job does
      - uses: YOUR-ORG/flakyfix@main # your copy of flakyfix; pin it to a commit
        with:
          stage: run
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: flakyfix
          path: ${{ runner.temp }}/flakyfix
