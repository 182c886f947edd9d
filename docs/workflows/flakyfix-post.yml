# Comments with what flakyfix-run.yml found.
# This job can write, so never check out or run the pull request here.
name: flakyfix post

on:
  workflow_run:
    workflows: [flakyfix run]
    types: [completed]

permissions:
  actions: read
  contents: read
  pull-requests: write

concurrency:
  group: flakyfix-post-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  post:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - id: download
        uses: actions/download-artifact@v7
        # A run that failed before flakyfix started has no artifact.
        continue-on-error: true
        with:
          name: flakyfix
          path: ${{ runner.temp }}/flakyfix
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: YOUR-ORG/flakyfix@main # the same commit as in flakyfix-run.yml
        if: steps.download.outcome == 'success'
        with:
          stage: post
