# Builds one cell of wheels.yml, stages its wheels and tests them on every target.
# Leave the steps that use wheelgate's Action unnamed: a failure there is then retried.
#
# It needs these repository variables:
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
  # What users import. Separate several with commas.
  MODULE: "example_package"
  # "python -m pip" or "uv pip".
  INSTALLER: "python -m pip"
  # The torch to build and test against, such as "torch==2.8.0". Empty: what the project asks for.
  TORCH: ""
  # Where it comes from. Empty: the usual index. Name another in the policy's pins_from too.
  TORCH_INDEX: ""
  TESTS: "tests"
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
          python-version: ${{ env.CELL_PYTHON }}
      - uses: OWNER/wheelgate/config/action@0000000000000000000000000000000000000000
      - name: Make a fresh environment
        run: |
          python -m venv "$RUNNER_TEMP/env"
          echo "$RUNNER_TEMP/env/$VENV_BIN" >> "$GITHUB_PATH"
          echo "VIRTUAL_ENV=$RUNNER_TEMP/env" >> "$GITHUB_ENV"
      - name: Install uv
        if: env.INSTALLER == 'uv pip'
        run: python -m pip install uv
      - name: Install torch
        if: env.TORCH != ''
        run: $INSTALLER install "$TORCH" ${TORCH_INDEX:+--index-url "$TORCH_INDEX"}

      # An extension must be compiled against the torch above, so the build cannot be isolated.
      - name: Install the build's requirements
        if: env.TORCH != ''
        run: |
          $INSTALLER install tomli
          python - > build-requirements.txt <<'END'
          import pathlib, tomli
          file = pathlib.Path("source/pyproject.toml")
          project = tomli.loads(file.read_text("utf-8")) if file.exists() else {}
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

      # PyPI takes a Linux wheel only with a manylinux tag. For an older glibc, build in a manylinux
      # container. torch brings its own libraries and the GPU's, so the wheel must not hold copies.
      - name: Repair wheels
        if: runner.os == 'Linux'
        run: |
          shopt -s nullglob
          for wheel in dist/*-linux_*.whl; do
            $INSTALLER install auditwheel patchelf
            auditwheel repair --wheel-dir dist "$wheel" \
              --exclude 'libtorch*' --exclude 'libc10*' --exclude 'libgomp*' \
              --exclude 'libcuda*' --exclude 'libcublas*' --exclude 'libnvrtc*' --exclude 'libamdhip*'
            rm "$wheel"
          done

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
            --families "$FAMILIES" --commit "$COMMIT"
      - uses: OWNER/wheelgate/config/action/upload@0000000000000000000000000000000000000000

  test:
    name: Test | ${{ matrix.family }}
    needs: build
    if: fromJSON(inputs.cell).tested != 'none'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(inputs.cell).tests }}
    # The family's runner. In a policy without [families], a machine like the build's.
    runs-on: >-
      ${{ matrix.runner != 'any' && matrix.runner
      || fromJSON(inputs.cell).platform == 'windows' && 'windows-latest'
      || fromJSON(inputs.cell).platform == 'macos' && 'macos-latest'
      || fromJSON(inputs.cell).platform == 'linux-aarch64' && 'ubuntu-24.04-arm'
      || 'ubuntu-latest' }}
    permissions:
      contents: read
    env:
      FAMILY: ${{ matrix.family }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ inputs.commit }}
          path: source
          persist-credentials: false

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: ${{ env.CELL_PYTHON }}
      - uses: OWNER/wheelgate/config/action@0000000000000000000000000000000000000000
      - name: Make a fresh environment
        run: |
          python -m venv "$RUNNER_TEMP/env"
          echo "$RUNNER_TEMP/env/$VENV_BIN" >> "$GITHUB_PATH"
          echo "VIRTUAL_ENV=$RUNNER_TEMP/env" >> "$GITHUB_ENV"
      - name: Install uv
        if: env.INSTALLER == 'uv pip'
        run: python -m pip install uv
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

      - name: Import the wheel
        run: python -I -c "import $MODULE"

      # Tests that import the checkout in place of the wheel block the release, hence this import
      # mode. Wrap each further test command in the same way.
      - name: Run tests
        id: test
        run: |
          wheelgate test --junit reports/tests.xml --family "$FAMILY" \
            --platform "$CELL_PLATFORM" --python "$CELL_PYTHON" --ref "$CELL_REF" \
            -- python -m pytest --import-mode=importlib --junitxml=reports/tests.xml "source/$TESTS"
      - if: ${{ !cancelled() }}
        uses: OWNER/wheelgate/config/action/upload@0000000000000000000000000000000000000000
