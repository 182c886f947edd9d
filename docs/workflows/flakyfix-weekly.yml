# Surveys the suite, tunes its slowest tests in shards, and keeps one pull request open.
# Only the last job can write, and it runs none of the project's code.
name: flakyfix weekly

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
    inputs:
      shards:
        description: How many machines share the tests, from 1 to 256
        default: "2"

permissions:
  contents: read

concurrency:
  group: flakyfix-weekly

jobs:
  survey:
    runs-on: ubuntu-latest
    timeout-minutes: 35
    outputs:
      shards: ${{ steps.plan.outputs.shards }}
    steps:
      - id: plan
        name: Number the shards
        env:
          SHARDS: ${{ inputs.shards || '2' }}
        run: |
          if [[ ! "$SHARDS" =~ ^[1-9][0-9]{0,2}$ ]] || ((SHARDS > 256)); then
            echo "A matrix holds from 1 to 256 shards." >&2
            exit 1
          fi
          echo "shards=[$(seq "$SHARDS" | paste -s -d , -)]" >> "$GITHUB_OUTPUT"
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # With the same times, each shard gets the same tests, whose runs its store holds.
      - id: earlier
        uses: actions/cache@v5
        with:
          key: flakyfix-survey-${{ github.sha }}
          path: ${{ runner.temp }}/flakyfix
      - uses: actions/setup-python@v6
        if: steps.earlier.outputs.cache-hit != 'true'
        with:
          python-version: "3.12"
      - name: Install the project
        if: steps.earlier.outputs.cache-hit != 'true'
        run: python -m pip install -e . pytest # as your own test job does
      - name: Survey
        if: steps.earlier.outputs.cache-hit != 'true'
        uses: YOUR-ORG/flakyfix@main # your copy of flakyfix; pin it to a commit
        with:
          stage: survey
          options: --total-budget 20m
      - uses: actions/upload-artifact@v6
        with:
          name: flakyfix-survey
          path: ${{ runner.temp }}/flakyfix
          overwrite: true

  shard:
    needs: survey
    runs-on: ubuntu-latest
    timeout-minutes: 60 # raise all three limits together
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.survey.outputs.shards) }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the history shows which bug a test was written for
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the project
        run: python -m pip install -e . pytest # the same line as above
      - uses: actions/download-artifact@v7
        with:
          name: flakyfix-survey
          path: ${{ runner.temp }}/flakyfix-survey
      - id: store
        uses: actions/cache/restore@v5
        with:
          key: flakyfix-store-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: flakyfix-store-${{ matrix.shard }}-
          path: |
            .flakyfix/*
            !.flakyfix/calls
      - name: Tune
        uses: YOUR-ORG/flakyfix@main # the same commit as above
        timeout-minutes: 50 # leaves time to save what there is
        with:
          stage: run
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          survey: ${{ runner.temp }}/flakyfix-survey
          slowest: 10
          total-budget: 40m
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && steps.store.outcome == 'success' }}
        with:
          key: ${{ steps.store.outputs.cache-primary-key }}
          path: |
            .flakyfix/*
            !.flakyfix/calls
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: flakyfix-shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/flakyfix
          overwrite: true

  merge:
    needs: [survey, shard]
    # The report names each shard that failed.
    if: ${{ !cancelled() && needs.survey.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          pattern: flakyfix-shard-*
          path: ${{ runner.temp }}/flakyfix-shards
      - uses: YOUR-ORG/flakyfix@main # the same commit as above
        with:
          stage: merge
          exports: ${{ runner.temp }}/flakyfix-shards
      - uses: actions/upload-artifact@v6
        with:
          name: flakyfix
          path: ${{ runner.temp }}/flakyfix
          overwrite: true

  open-pr:
    needs: merge
    if: ${{ !cancelled() && needs.merge.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: flakyfix
          path: ${{ runner.temp }}/flakyfix
      - uses: YOUR-ORG/flakyfix@main # the same commit as above
        with:
          stage: open-pr
