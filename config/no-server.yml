# Builds and tests each new tag, and publishes it to PyPI if wheelgate's gate passes.
# On PyPI, add this file and the environment "pypi" as the project's trusted publisher.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  wheel:
    name: Wheel | ${{ matrix.platform }} | py ${{ matrix.python }}
    strategy:
      fail-fast: false
      matrix: # The gate blocks unless these are the policy's.
        platform: ["linux"]
        python: ["3.12"]
    runs-on: >-
      ${{ matrix.platform == 'windows' && 'windows-latest'
      || matrix.platform == 'macos' && 'macos-latest'
      || matrix.platform == 'linux-aarch64' && 'ubuntu-24.04-arm'
      || 'ubuntu-latest' }}
    permissions:
      contents: read
    env:
      # The torch to build and test against, such as "torch==2.8.0". Empty: what the project asks for.
      TORCH: ""
      # Where it comes from. Empty: the usual index.
      TORCH_INDEX: ""
      TESTS: "tests"
      CELL_PLATFORM: ${{ matrix.platform }}
      CELL_PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          submodules: recursive
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.13" # For cibuildwheel, which brings the cell's own.
      - uses: OWNER/wheelgate/config/action@0000000000000000000000000000000000000000

      # An extension must be compiled against that torch, so the build cannot be isolated.
      - name: Build against one torch
        if: env.TORCH != ''
        run: |
          python - > .wheelgate-build.txt <<'END'
          import pathlib, tomllib
          file = pathlib.Path("pyproject.toml")
          project = tomllib.loads(file.read_text("utf-8")) if file.exists() else {}
          usual = ["setuptools", "wheel", "ninja", "packaging"]
          print(*project.get("build-system", {}).get("requires", usual), sep="\n")
          END
          install="pip install $TORCH ${TORCH_INDEX:+--index-url $TORCH_INDEX}"
          {
            echo "CIBW_BEFORE_BUILD=$install && pip install $TORCH -r .wheelgate-build.txt"
            echo "CIBW_BUILD_FRONTEND=pip; args: --no-build-isolation"
            echo "CIBW_BEFORE_TEST=$install"
          } >> "$GITHUB_ENV"

      # Further settings, such as an image with the CUDA toolkit, go into [tool.cibuildwheel] of
      # pyproject.toml. Those given here replace the file's.
      - name: Build and test the wheel
        env:
          CIBW_ARCHS: native
          CIBW_SKIP: "*-musllinux*" # torch has no such wheels.
          # torch brings its own libraries and the GPU's, so the wheel must not hold copies.
          CIBW_REPAIR_WHEEL_COMMAND_LINUX: >-
            auditwheel repair --wheel-dir {dest_dir} {wheel}
            --exclude 'libtorch*' --exclude 'libc10*' --exclude 'libgomp*'
            --exclude 'libcuda*' --exclude 'libcublas*' --exclude 'libnvrtc*' --exclude 'libamdhip*'
          CIBW_REPAIR_WHEEL_COMMAND_MACOS: >-
            delocate-wheel --wheel-dir {dest_dir} {wheel} --require-archs {delocate_archs}
            --ignore-missing-dependencies --exclude libtorch --exclude libc10 --exclude libomp
          CIBW_REPAIR_WHEEL_COMMAND_WINDOWS: ""
          CIBW_TEST_REQUIRES: pytest
          # On Linux the tests run in a container, which has the runner's files under /host.
          CIBW_TEST_COMMAND: >-
            ${{ runner.os == 'Linux' && format('python -ISB "/host{0}"', env.WHEELGATE_CLIENT) || 'wheelgate' }}
            test --platform ${{ matrix.platform }} --python ${{ matrix.python }} --junit tests.xml
            -- python -m pytest --import-mode=importlib --junitxml=tests.xml {project}/${{ env.TESTS }}
        run: |
          python -m pip install "cibuildwheel[uv]==4.4.0"
          CIBW_BUILD="cp${CELL_PYTHON/./}-*" python -m cibuildwheel --output-dir dist

      - name: Stage the wheel
        run: wheelgate stage dist --platform "$CELL_PLATFORM" --python "$CELL_PYTHON"
      - uses: actions/upload-artifact@330a01c490aca151604b8cf639adc76d48f6c5d4 # v5.0.0
        with:
          name: wheel-${{ matrix.platform }}-${{ matrix.python }}
          path: dist
          overwrite: true
      - if: ${{ !cancelled() }}
        uses: OWNER/wheelgate/config/action/upload@0000000000000000000000000000000000000000

  sdist:
    name: Sdist
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          submodules: recursive
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.13"
      - uses: OWNER/wheelgate/config/action@0000000000000000000000000000000000000000
      # If setup.py imports torch, list it in pyproject.toml under build-system.requires.
      - name: Build the sdist
        run: |
          python -m pip install build
          python -m build --sdist
      - name: Stage the sdist
        run: wheelgate stage dist --shared
      - uses: actions/upload-artifact@330a01c490aca151604b8cf639adc76d48f6c5d4 # v5.0.0
        with:
          name: sdist
          path: dist
          overwrite: true
      - uses: OWNER/wheelgate/config/action/upload@0000000000000000000000000000000000000000

  gate:
    name: Gate
    needs: [wheel, sdist] # Add each further job.
    if: always() # After a failure, its summary says what blocks.
    runs-on: ubuntu-latest
    permissions:
      actions: read # For the run's jobs and records.
      contents: read
      checks: read # For why a job ended.
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          sparse-checkout: .github
          persist-credentials: false
      - uses: OWNER/wheelgate/config/action@0000000000000000000000000000000000000000
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          path: artifacts
      - name: Judge the run
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          wheelgate gate --policy .github/wheelgate.toml --channel release \
            --wheels artifacts --to passed/files
      - uses: actions/upload-artifact@330a01c490aca151604b8cf639adc76d48f6c5d4 # v5.0.0
        with:
          name: passed
          path: passed
          overwrite: true

  # Only this job may publish, and it runs none of the project's code. If it fails halfway,
  # re-run it alone: PyPI takes the same bytes again, and refuses those of a new build.
  publish:
    name: Publish
    needs: gate
    # Without this, GitHub would skip the job after any other that was skipped or is ignored.
    if: ${{ !cancelled() && needs.gate.result == 'success' }}
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write # For trusted publishing.
    steps:
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: passed
      - uses: pypa/gh-action-pypi-publish@ed0c53931b1dc9bd32cbe73a98c7f6766f8a527e # v1.13.0
        with:
          packages-dir: files/pypi
