name: Verify ANet evidence
description: Check receipts, key histories and ledgers with anet-verify. The step fails unless everything is verified.
branding:
  icon: check-circle
  color: green

inputs:
  paths:
    description: Files and folders of evidence, one to a line.
    required: true
  trust:
    description: A folder of trusted parties, as `anet-audit trust add` writes it.
    default: ""
  artifact:
    description: Files that a trusted provider must have delivered, one to a line.
    default: ""
  options:
    description: "More anet-verify options, one to a line, as --name, --name value or --name=value. A # starts a comment."
    default: ""
  junit:
    description: Where to write a JUnit report.
    default: ""
  csv:
    description: Where to write a report for a spreadsheet.
    default: ""
  html:
    description: Where to write an HTML report.
    default: ""

outputs:
  ok:
    description: true if everything is verified, and otherwise false.
    value: ${{ steps.verify.outputs.ok }}
  verified:
    description: How many items are verified.
    value: ${{ steps.verify.outputs.verified }}
  refused:
    description: How many items were refused.
    value: ${{ steps.verify.outputs.refused }}
  unchecked:
    description: How many items could not be checked.
    value: ${{ steps.verify.outputs.unchecked }}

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
      id: verify
      shell: bash
      # Inputs arrive as variables, so that no file name is ever read as shell code.
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_TRUST: ${{ inputs.trust }}
        INPUT_ARTIFACT: ${{ inputs.artifact }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_JUNIT: ${{ inputs.junit }}
        INPUT_CSV: ${{ inputs.csv }}
        INPUT_HTML: ${{ inputs.html }}
      run: |
        # The output quotes the evidence, which must not be able to issue workflow commands.
        token=$(python3 -I -c 'import secrets; print(secrets.token_hex())')
        echo "::stop-commands::$token"
        trap 'echo "::$token::"' EXIT
        "$RUNNER_TEMP/anet-verify/bin/python" -I -X utf8 -m anet_cli.verify.action
