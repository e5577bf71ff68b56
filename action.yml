name: Verify ANet evidence
description: Check receipts, key histories and ledgers with anet-verify. The step fails unless everything is verified.
branding:
  icon: check-circle
  color: green

inputs:
  paths:
    description: Files and folders of evidence, one to a line.
    required: true
  options:
    description: More anet-verify options, one to a line, as --name or --name=value.
    default: ""
  junit:
    description: Where to write a JUnit report.
    default: ""
  html:
    description: Where to write an HTML report.
    default: ""

runs:
  using: composite
  steps:
    - name: Install anet-verify
      shell: bash
      # -I, because otherwise a venv.py beside the evidence would be run.
      run: |
        python3 -I -m venv "$RUNNER_TEMP/anet-verify"
        "$RUNNER_TEMP/anet-verify/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    - name: Verify
      shell: bash
      # Inputs arrive as variables, so that no file name is ever read as shell code.
      env:
        PATHS: ${{ inputs.paths }}
        OPTIONS: ${{ inputs.options }}
        JUNIT: ${{ inputs.junit }}
        HTML: ${{ inputs.html }}
      run: |
        arguments=(${JUNIT:+"--junit=$JUNIT"} ${HTML:+"--html=$HTML"})
        while read -r line; do
          if [ -n "$line" ]; then arguments+=("$line"); fi
        done <<< "$OPTIONS"$'\n--\n'"$PATHS"

        # The output quotes the evidence, which must not be able to issue workflow commands.
        token=$(python3 -I -c 'import secrets; print(secrets.token_hex())')
        echo "::stop-commands::$token"
        trap 'echo "::$token::"' EXIT
        "$RUNNER_TEMP/anet-verify/bin/anet-verify" "${arguments[@]}" 2>&1
