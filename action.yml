name: flakyfix
description: >-
  Tune the stochastic tests of a pull request or a whole suite, and post the evidence
  with the patch.

inputs:
  stage:
    description: >-
      `run` runs the tests and needs no token. `post` comments. `open-pr` opens or
      updates a pull request.
    required: true
  folder:
    description: >-
      Where `run` writes its results and the other stages read them. By default,
      `flakyfix` in the runner's temporary folder.
    default: ""
  python:
    description: >-
      For `run`, the project's interpreter. By default its virtual environment, else
      PATH.
    default: ""
  total-budget:
    description: For `run`, the wall time for tuning all tests together.
    default: 30m
  slowest:
    description: >-
      For `run` without a pull request, how many of the slowest tests to take.
    default: "10"
  strict:
    description: >-
      For `run`, fail the job when a knob edit of the pull request is not accepted.
    default: "false"
  options:
    description: >-
      For `run`, further options of `flakyfix tune` and `flakyfix verify`, such as
      `--max-flake 5%`. They are split at white space.
    default: ""
  branch:
    description: For `open-pr`, the branch to push.
    default: flakyfix/tune
  token:
    description: For `post` and `open-pr`. `run` never receives it.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false # the project's interpreter stays first on PATH

    - name: Install flakyfix
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # -I: a venv.py or pip.py in the checkout must not run.
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/flakyfix-venv"
        "$RUNNER_TEMP/flakyfix-venv/bin/python" -I -m pip install --quiet \
          "${GITHUB_ACTION_PATH}[github]"

    - name: Run the tests
      if: inputs.stage == 'run'
      shell: bash
      env:
        FLAKYFIX_FOLDER: ${{ inputs.folder }}
        FLAKYFIX_PYTHON: ${{ inputs.python }}
        FLAKYFIX_BUDGET: ${{ inputs.total-budget }}
        FLAKYFIX_SLOWEST: ${{ inputs.slowest }}
        FLAKYFIX_STRICT: ${{ inputs.strict }}
        FLAKYFIX_OPTIONS: ${{ inputs.options }}
      # exec: no shell stays behind with the job's environment for the tests to read.
      run: |
        words=(--out="${FLAKYFIX_FOLDER:-$RUNNER_TEMP/flakyfix}")
        words+=(--python="$FLAKYFIX_PYTHON")
        words+=(--total-budget="$FLAKYFIX_BUDGET" --slowest="$FLAKYFIX_SLOWEST")
        if [ "$FLAKYFIX_STRICT" = true ]; then words+=(--strict); fi
        read -r -a options <<< "${FLAKYFIX_OPTIONS//$'\n'/ }"
        exec "$RUNNER_TEMP/flakyfix-venv/bin/python" -I \
          "$GITHUB_ACTION_PATH/tools/pr_bot.py" run "${words[@]}" -- "${options[@]}"

    - name: Post the results
      if: inputs.stage != 'run'
      shell: bash
      env:
        FLAKYFIX_STAGE: ${{ inputs.stage }}
        FLAKYFIX_FOLDER: ${{ inputs.folder }}
        FLAKYFIX_BRANCH: ${{ inputs.branch }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        words=(--from="${FLAKYFIX_FOLDER:-$RUNNER_TEMP/flakyfix}")
        case "$FLAKYFIX_STAGE" in
          post) ;;
          open-pr) words+=(--open-pr --branch="$FLAKYFIX_BRANCH") ;;
          *) echo "flakyfix: the stage must be run, post or open-pr." >&2; exit 2 ;;
        esac
        exec "$RUNNER_TEMP/flakyfix-venv/bin/python" -I \
          "$GITHUB_ACTION_PATH/tools/pr_bot.py" post "${words[@]}"
