name: flakyfix
description: >-
  Tune the stochastic tests of a pull request or a whole suite, and post the evidence
  with the patch.

inputs:
  stage:
    description: >-
      `survey` times the suite, `run` tunes it, and `merge` joins the results of shards.
      They need no token. `post` comments. `open-pr` opens or updates a pull request.
    required: true
  folder:
    description: >-
      Where `survey`, `run` and `merge` write their results, and the other stages read
      them. By default, `flakyfix` in the runner's temporary folder.
    default: ""
  python:
    description: >-
      For `survey` and `run`, the project's interpreter. By default its virtual
      environment, else PATH.
    default: ""
  python-version:
    description: >-
      The Python that flakyfix itself runs on, 3.11 or newer. Raise it if flakyfix
      reports a syntax error in code that your project's Python accepts.
    default: "3.12"
  total-budget:
    description: For `run`, the wall time for tuning all tests together.
    default: 30m
  slowest:
    description: >-
      For `run` without a pull request, how many of the slowest tests to take.
    default: "10"
  shard:
    description: For `run`, the share of the tests to take and export, such as `1/4`.
    default: ""
  survey:
    description: >-
      For `run`, the folder that `survey` wrote, so that all shards rank the tests alike.
    default: ""
  exports:
    description: For `merge`, the folder that holds the shards' results.
    default: ""
  strict:
    description: >-
      For `run`, fail the job when a knob edit of the pull request is not accepted.
    default: "false"
  options:
    description: >-
      For `run`, further options of `flakyfix tune` and `flakyfix verify`, such as
      `--max-flake 5%`. For `survey`, those of `flakyfix survey`. They are split at
      white space.
    default: ""
  branch:
    description: For `open-pr`, the branch to push.
    default: flakyfix/tune
  token:
    description: For `post` and `open-pr`. No other stage receives it.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false # the project's interpreter stays first on PATH

    - name: Install flakyfix
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # -I: a venv.py or pip.py in the checkout must not run.
      run: |
        # Without update-environment, setup-python does not set LD_LIBRARY_PATH. Its
        # Python needs that in a container and on some self-hosted runners.
        settings="$RUNNER_TEMP/flakyfix-settings.sh"
        : > "$settings"
        if ! "$PYTHON" -I -c "" 2> /dev/null; then
          libraries="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${PYTHON%/bin/*}/lib"
          printf 'export LD_LIBRARY_PATH=%q\n' "$libraries" > "$settings"
        fi
        . "$settings"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/flakyfix-venv"
        "$RUNNER_TEMP/flakyfix-venv/bin/python" -I -m pip install --quiet \
          "${GITHUB_ACTION_PATH}[github]"

    - name: Run the tests
      if: inputs.stage == 'run' || inputs.stage == 'survey'
      shell: bash
      env:
        FLAKYFIX_STAGE: ${{ inputs.stage }}
        FLAKYFIX_FOLDER: ${{ inputs.folder }}
        FLAKYFIX_PYTHON: ${{ inputs.python }}
        FLAKYFIX_BUDGET: ${{ inputs.total-budget }}
        FLAKYFIX_SLOWEST: ${{ inputs.slowest }}
        FLAKYFIX_SHARD: ${{ inputs.shard }}
        FLAKYFIX_SURVEY: ${{ inputs.survey }}
        FLAKYFIX_STRICT: ${{ inputs.strict }}
        FLAKYFIX_OPTIONS: ${{ inputs.options }}
      # exec: no shell stays behind with the job's environment for the tests to read.
      run: |
        . "$RUNNER_TEMP/flakyfix-settings.sh"
        words=("$FLAKYFIX_STAGE" --out="${FLAKYFIX_FOLDER:-$RUNNER_TEMP/flakyfix}")
        words+=(--python="$FLAKYFIX_PYTHON")
        if [ "$FLAKYFIX_STAGE" = run ]; then
          words+=(--total-budget="$FLAKYFIX_BUDGET" --slowest="$FLAKYFIX_SLOWEST")
          if [ -n "$FLAKYFIX_SHARD" ]; then words+=(--shard="$FLAKYFIX_SHARD"); fi
          if [ -n "$FLAKYFIX_SURVEY" ]; then words+=(--survey="$FLAKYFIX_SURVEY"); fi
          if [ "$FLAKYFIX_STRICT" = true ]; then words+=(--strict); fi
        fi
        read -r -a options <<< "${FLAKYFIX_OPTIONS//$'\n'/ }"
        exec "$RUNNER_TEMP/flakyfix-venv/bin/python" -I \
          "$GITHUB_ACTION_PATH/tools/pr_bot.py" "${words[@]}" -- "${options[@]}"

    - name: Merge the shards
      if: inputs.stage == 'merge'
      shell: bash
      env:
        FLAKYFIX_FOLDER: ${{ inputs.folder }}
        FLAKYFIX_EXPORTS: ${{ inputs.exports }}
      run: |
        . "$RUNNER_TEMP/flakyfix-settings.sh"
        exec "$RUNNER_TEMP/flakyfix-venv/bin/python" -I \
          "$GITHUB_ACTION_PATH/tools/pr_bot.py" merge \
          --out="${FLAKYFIX_FOLDER:-$RUNNER_TEMP/flakyfix}" \
          --exports="${FLAKYFIX_EXPORTS:?the stage merge needs the input exports}"

    - name: Post the results
      if: inputs.stage != 'run' && inputs.stage != 'survey' && inputs.stage != 'merge'
      shell: bash
      env:
        FLAKYFIX_STAGE: ${{ inputs.stage }}
        FLAKYFIX_FOLDER: ${{ inputs.folder }}
        FLAKYFIX_BRANCH: ${{ inputs.branch }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        . "$RUNNER_TEMP/flakyfix-settings.sh"
        words=(--from="${FLAKYFIX_FOLDER:-$RUNNER_TEMP/flakyfix}")
        case "$FLAKYFIX_STAGE" in
          post) ;;
          open-pr) words+=(--open-pr --branch="$FLAKYFIX_BRANCH") ;;
          *)
            echo "flakyfix: the stage must be survey, run, merge, post or open-pr." >&2
            exit 2
            ;;
        esac
        exec "$RUNNER_TEMP/flakyfix-venv/bin/python" -I \
          "$GITHUB_ACTION_PATH/tools/pr_bot.py" post "${words[@]}"
