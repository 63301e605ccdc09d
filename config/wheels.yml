# Builds one cell, on Linux or Windows, stages its wheels and tests them on every target.
# wheelgate starts it, and knows its jobs and the step "Run tests" by the names in its policy.
#
# It needs three repository variables:
#   WHEELGATE_SOURCE      git+https://HOST/OWNER/wheelgate@COMMIT, or the URL of a wheel of yours
#   WHEELGATE_BUILD_ROLE  the ARN of an AWS role that may write to staging, and nowhere else
#   AWS_REGION            the bucket's region
name: Wheels
run-name: Wheels ${{ inputs.platform }} py${{ inputs.python }} ${{ inputs.ref }} (${{ inputs.id }})

on:
  workflow_dispatch:
    inputs:
      id:
        description: Ties this run to wheelgate's request
      platform:
        description: The platform to build for
        type: choice
        options: [linux, windows]
        required: true
      python:
        description: The Python version, such as 3.12
        required: true
      ref:
        description: The branch or tag to build
        required: true
      families:
        description: The families to build, joined by ";"
        required: true
      tested:
        description: The families to test, joined by ";", or "none"
        required: true

permissions: {}

defaults:
  run:
    shell: bash

env:
  PACKAGE: "example-package"
  STAGING: "s3://example-wheels/staging/"
  STAGING_URL: "https://example-wheels.s3.amazonaws.com/staging/"
  WHEELGATE_SOURCE: ${{ vars.WHEELGATE_SOURCE }}
  CELL_PLATFORM: ${{ inputs.platform }}
  CELL_PYTHON: ${{ inputs.python }}
  CELL_REF: ${{ inputs.ref }}
  VENV_BIN: ${{ inputs.platform == 'windows' && 'Scripts' || 'bin' }}

jobs:
  build:
    name: Build | ${{ inputs.platform }} | py ${{ inputs.python }} | ${{ inputs.ref }}
    runs-on: ${{ inputs.platform == 'windows' && 'windows-latest' || 'ubuntu-latest' }}
    permissions:
      contents: read
      id-token: write # For the AWS role.
    env:
      FAMILIES: ${{ inputs.families }}
    outputs:
      commit: ${{ steps.checkout.outputs.commit }}
      index_url: ${{ steps.stage.outputs.index_url }}
      version: ${{ steps.stage.outputs.example_package_version }}
      targets: ${{ steps.targets.outputs.targets }}
    steps:
      - id: checkout
        uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ inputs.ref }}
          path: source
          persist-credentials: false

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"
      - name: Install wheelgate
        run: |
          python -m venv "$RUNNER_TEMP/wheelgate"
          "$RUNNER_TEMP/wheelgate/$VENV_BIN/python" -m pip install \
            "wheelgate @ ${WHEELGATE_SOURCE:?Set this repository variable.}"
          echo "$RUNNER_TEMP/wheelgate/$VENV_BIN" >> "$GITHUB_PATH"

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: ${{ inputs.python }}
      # Put your own build here, for $FAMILIES. A released file never changes, so give each
      # build a version of its own, such as one that ends in ".dev$GITHUB_RUN_NUMBER".
      - name: Build wheels
        run: python -m pip wheel --no-deps --wheel-dir dist ./source

      - uses: aws-actions/configure-aws-credentials@61815dcd50bd041e203e49132bacad1fd04d2708 # v5.1.1
        with:
          role-to-assume: ${{ vars.WHEELGATE_BUILD_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Stage wheels
        id: stage
        env:
          COMMIT: ${{ steps.checkout.outputs.commit }}
        run: |
          wheelgate stage dist --to "$STAGING" --url "$STAGING_URL" \
            --platform "$CELL_PLATFORM" --python "$CELL_PYTHON" --ref "$CELL_REF" \
            --families "$FAMILIES" --commit "$COMMIT" --manifest manifest.json
      - uses: actions/upload-artifact@330a01c490aca151604b8cf639adc76d48f6c5d4 # v5.0.0
        with:
          name: ${{ steps.stage.outputs.manifest_artifact }}
          path: manifest.json

      - name: List the targets
        id: targets
        env:
          TESTED: ${{ inputs.tested }}
        run: echo "targets=[\"${TESTED//;/\",\"}\"]" >> "$GITHUB_OUTPUT"

  test:
    name: Test | ${{ inputs.platform }} | ${{ matrix.family }}
    needs: build
    if: inputs.tested != 'none'
    strategy:
      fail-fast: false
      matrix:
        family: ${{ fromJSON(needs.build.outputs.targets) }}
    runs-on: ${{ inputs.platform }}-${{ matrix.family }}
    permissions:
      contents: read
    env:
      FAMILY: ${{ matrix.family }}
    steps:
      # A runner that is used again must not offer an earlier job's reports as evidence.
      - name: Clear old reports
        run: rm -rf reports
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ needs.build.outputs.commit }}
          path: source
          persist-credentials: false

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"
      - name: Install wheelgate
        run: |
          python -m venv "$RUNNER_TEMP/wheelgate"
          "$RUNNER_TEMP/wheelgate/$VENV_BIN/python" -m pip install \
            "wheelgate @ ${WHEELGATE_SOURCE:?Set this repository variable.}"
          echo "$RUNNER_TEMP/wheelgate/$VENV_BIN" >> "$GITHUB_PATH"

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: ${{ inputs.python }}
      - name: Make a fresh environment
        run: |
          python -m venv "$RUNNER_TEMP/tests"
          echo "$RUNNER_TEMP/tests/$VENV_BIN" >> "$GITHUB_PATH"

      # The wheel comes from staging alone. Only then are its dependencies fetched.
      - name: Install the staged wheel
        env:
          INDEX_URL: ${{ needs.build.outputs.index_url }}
          VERSION: ${{ needs.build.outputs.version }}
        run: |
          python -m pip install --no-deps --index-url "$INDEX_URL" "$PACKAGE==$VERSION"
          python -m pip install "$PACKAGE==$VERSION" pytest

      # This import mode keeps the checkout from standing in for the installed wheel.
      # Let a failure fail the step: after "|| true", a crash can pass unseen.
      - name: Run tests
        run: python -m pytest --import-mode=importlib --junitxml=reports/tests.xml source/tests

      # Name each report with a --junit of its own, so that one that is absent blocks the release.
      - name: Record evidence
        id: evidence
        if: ${{ !cancelled() }}
        run: |
          wheelgate evidence --environment python --junit reports/tests.xml \
            --platform "$CELL_PLATFORM" --python "$CELL_PYTHON" --ref "$CELL_REF" \
            --family "$FAMILY" --out evidence.json
      - if: ${{ !cancelled() && steps.evidence.outputs.evidence_artifact }}
        uses: actions/upload-artifact@330a01c490aca151604b8cf639adc76d48f6c5d4 # v5.0.0
        with:
          name: ${{ steps.evidence.outputs.evidence_artifact }}
          path: evidence.json
