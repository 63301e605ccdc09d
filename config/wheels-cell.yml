# Builds one cell of wheels.yml, stages its wheels and tests them on every target.
# wheelgate knows the jobs and the step "Run tests" by the names in its policy.
#
# It needs these repository variables:
#   WHEELGATE_SOURCE      git+https://HOST/OWNER/wheelgate@COMMIT, or the URL of a wheel of yours
#   WHEELGATE_BUILD_ROLE  the ARN of an AWS role that may write to staging/, and nowhere else
#   WHEELGATE_PULLS_ROLE  the same for pulls/, if the policy builds pull requests
#   AWS_REGION            the bucket's region
name: Wheels of one cell

on:
  workflow_call:
    inputs:
      cell:
        description: One entry of the matrix, as JSON
        type: string
        required: true
      channel:
        description: The policy's channel
        type: string
        required: true
      commit:
        description: The commit to build
        type: string
        required: true

permissions: {}

defaults:
  run:
    shell: bash

env:
  PACKAGE: "example-package"
  # "python -m pip" or "uv pip".
  INSTALLER: "python -m pip"
  # The torch to build and test against, such as "torch==2.8.0". Empty: what the project asks for.
  TORCH: ""
  # Where it comes from. Empty: the usual index. Name another in the policy's pins_from too.
  TORCH_INDEX: ""
  TESTS: "tests"
  WHEELGATE_SOURCE: ${{ vars.WHEELGATE_SOURCE }}
  CELL_PLATFORM: ${{ fromJSON(inputs.cell).platform }}
  CELL_PYTHON: ${{ fromJSON(inputs.cell).python }}
  CELL_REF: ${{ fromJSON(inputs.cell).ref }}
  VENV_BIN: ${{ fromJSON(inputs.cell).platform == 'windows' && 'Scripts' || 'bin' }}

jobs:
  build:
    name: Build
    runs-on: >-
      ${{ fromJSON(inputs.cell).platform == 'windows' && 'windows-latest'
      || fromJSON(inputs.cell).platform == 'macos' && 'macos-latest'
      || fromJSON(inputs.cell).platform == 'linux-aarch64' && 'ubuntu-24.04-arm'
      || 'ubuntu-latest' }}
    permissions:
      contents: read
      id-token: write # For the AWS role.
    env:
      FAMILIES: ${{ fromJSON(inputs.cell).families }}
    outputs:
      index_url: ${{ steps.stage.outputs.index_url }}
      version: ${{ steps.stage.outputs.example_package_version }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ inputs.commit }}
          path: source
          submodules: recursive
          persist-credentials: false

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"
      - name: Install wheelgate
        run: |
          python -m venv "$RUNNER_TEMP/wheelgate"
          "$RUNNER_TEMP/wheelgate/$VENV_BIN/python" -m pip install uv \
            "wheelgate @ ${WHEELGATE_SOURCE:?Set this repository variable.}"
          echo "$RUNNER_TEMP/wheelgate/$VENV_BIN" >> "$GITHUB_PATH"

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: ${{ env.CELL_PYTHON }}
      - name: Make a fresh environment
        run: |
          python -m venv "$RUNNER_TEMP/env"
          echo "$RUNNER_TEMP/env/$VENV_BIN" >> "$GITHUB_PATH"
          echo "VIRTUAL_ENV=$RUNNER_TEMP/env" >> "$GITHUB_ENV"
      - name: Install torch
        if: env.TORCH != ''
        run: $INSTALLER install "$TORCH" ${TORCH_INDEX:+--index-url "$TORCH_INDEX"}

      # An extension must be compiled against the torch above, so the build cannot be isolated.
      - name: Install the build's requirements
        if: env.TORCH != ''
        run: |
          "$RUNNER_TEMP/wheelgate/$VENV_BIN/python" - > build-requirements.txt <<'END'
          import pathlib, tomllib
          file = pathlib.Path("source/pyproject.toml")
          project = tomllib.loads(file.read_text("utf-8")) if file.exists() else {}
          usual = ["setuptools", "wheel", "ninja", "packaging"]
          print(*project.get("build-system", {}).get("requires", usual), sep="\n")
          END
          $INSTALLER install "$TORCH" -r build-requirements.txt

      # Add the compiler that your build needs, such as the CUDA toolkit. A released file never
      # changes, so give each build of a branch its own version, as with ".dev$GITHUB_RUN_NUMBER".
      - name: Build wheels
        run: |
          if [[ "$FAMILIES;" =~ ^(sm[0-9]+a?;)+$ ]]; then
            TORCH_CUDA_ARCH_LIST=$(echo "$FAMILIES" | sed -E 's/sm([0-9]+)([0-9])/\1.\2/g')
            export TORCH_CUDA_ARCH_LIST
          fi
          python -m pip wheel --no-deps ${TORCH:+--no-build-isolation} --wheel-dir dist ./source

      - uses: aws-actions/configure-aws-credentials@61815dcd50bd041e203e49132bacad1fd04d2708 # v5.1.1
        with:
          role-to-assume: ${{ inputs.channel != 'pulls' && vars.WHEELGATE_BUILD_ROLE || vars.WHEELGATE_PULLS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
          # Git Bash would rewrite a secret key that starts with "/" as a path.
          special-characters-workaround: ${{ runner.os == 'Windows' }}
      - name: Stage wheels
        id: stage
        env:
          COMMIT: ${{ inputs.commit }}
          FOLDER: ${{ inputs.channel != 'pulls' && 'staging' || 'pulls' }}
        run: |
          wheelgate stage dist --to "s3://example-wheels/$FOLDER/" \
            --url "https://example-wheels.s3.amazonaws.com/$FOLDER/" \
            --platform "$CELL_PLATFORM" --python "$CELL_PYTHON" --ref "$CELL_REF" \
            --families "$FAMILIES" --commit "$COMMIT" --manifest manifest.json \
            --policy source/.github/wheelgate.toml
      - uses: actions/upload-artifact@330a01c490aca151604b8cf639adc76d48f6c5d4 # v5.0.0
        with:
          name: ${{ steps.stage.outputs.manifest_artifact }}
          path: manifest.json

  test:
    name: Test | ${{ matrix.family }}
    needs: build
    if: fromJSON(inputs.cell).tested != 'none'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(inputs.cell).tests }}
    runs-on: ${{ matrix.runner }}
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
          ref: ${{ inputs.commit }}
          path: source
          persist-credentials: false

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"
      - name: Install wheelgate
        run: |
          python -m venv "$RUNNER_TEMP/wheelgate"
          "$RUNNER_TEMP/wheelgate/$VENV_BIN/python" -m pip install uv \
            "wheelgate @ ${WHEELGATE_SOURCE:?Set this repository variable.}"
          echo "$RUNNER_TEMP/wheelgate/$VENV_BIN" >> "$GITHUB_PATH"

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: ${{ env.CELL_PYTHON }}
      - name: Make a fresh environment
        run: |
          python -m venv "$RUNNER_TEMP/env"
          echo "$RUNNER_TEMP/env/$VENV_BIN" >> "$GITHUB_PATH"
          echo "VIRTUAL_ENV=$RUNNER_TEMP/env" >> "$GITHUB_ENV"
      - name: Install torch
        if: env.TORCH != ''
        run: $INSTALLER install "$TORCH" ${TORCH_INDEX:+--index-url "$TORCH_INDEX"}

      # The wheel comes from staging alone. Only then are its dependencies fetched.
      - name: Install the staged wheel
        env:
          INDEX_URL: ${{ needs.build.outputs.index_url }}
          VERSION: ${{ needs.build.outputs.version }}
        run: |
          $INSTALLER install --no-deps --index-url "$INDEX_URL" "$PACKAGE==$VERSION"
          $INSTALLER install "$PACKAGE==$VERSION" ${TORCH:+"$TORCH"} pytest

      # This import mode keeps the checkout from standing in for the installed wheel.
      # Let a failure fail the step: after "|| true", a crash can pass unseen.
      - name: Run tests
        run: python -m pytest --import-mode=importlib --junitxml=reports/tests.xml "source/$TESTS"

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
