- id: flakyfix-check
  name: flakyfix check
  description: Flag work that a change adds to tests. Runs no test.
  entry: flakyfix check
  language: python
  types: [python]
  require_serial: true
  verbose: true  # or pre-commit hides the notes of a hook that passes
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: 3.2.0

- id: flakyfix-tune
  name: flakyfix tune
  description: Tune the changed tests with the project's interpreter, and leave flakyfix.patch.
  entry: flakyfix tune --changed HEAD
  language: python
  pass_filenames: false  # a long list would be split over several calls, each overwriting the patch
  always_run: true
  verbose: true
  stages: [manual]
  minimum_pre_commit_version: 3.2.0
