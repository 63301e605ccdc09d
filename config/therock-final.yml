# Rewrites one ref's verified candidates into the final version, stages it and tests it on Python 3.12.
# Copy it to rockrel as final_linux.yml. For Windows, make a twin with another PLATFORM. It needs:
#   WHEELGATE_SOURCE  a variable: git+https://HOST/OWNER/wheelgate@COMMIT
#   INDEX_STABLE      a variable: the stable index, which must serve the final `rocm`
#   the prerelease role's right to read the verified store, and to write staging/stable/
# Add this to the policy, and its `release` to the server's `stores`:
#
#   [channels.stable]
#   rewrites = "verified"
#   observe = ["workflow_dispatch"]
#   sources = ["releases"]
#   python = ["3.10", "3.11", "3.12", "3.13", "3.14"]
#   families = ["gfx94X-dcgpu", "gfx950-dcgpu", "gfx110X-all", "gfx1151", "gfx120X-all"]
#   workflows = ["final-linux"]
#   scope = "cell"
#   staging = "s3://example-wheels/staging/stable/"
#   release = "s3://example-stable/stable/"
#   release_url = "https://stable.example.com/stable/"
#   pages = false
#
#   [workflows.final-linux]
#   platform = "linux"
#   file = "final_linux.yml"
#   fan_out = true
#   min_tests = 10000
#   packages = ["torch", "torchvision", "torchaudio", "triton", "apex"]
#   keep_released = ["triton"]
#   device_extra = "device-{device}"
#   owns = ["amd-torch-device-*", "amd-torchvision-device-*"]
name: Final PyTorch Wheels
run-name: Final PyTorch Wheels (${{ inputs.pytorch_git_ref }})

on:
  workflow_dispatch:
    inputs:
      receipts:
        description: The ref's receipts in verified, one for each Python, separated by spaces
        required: true
      pytorch_git_ref:
        description: Their ref, such as release/2.14
        required: true
      amdgpu_families:
        description: The channel's families on this platform
        default: gfx94X-dcgpu;gfx950-dcgpu;gfx110X-all;gfx1151;gfx120X-all
      ref:
        description: The commit of TheRock that built them
        required: true

permissions:
  contents: read

jobs:
  rewrite:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    outputs:
      index_url: ${{ steps.stage.outputs.index_url }}
      torch_version: ${{ steps.stage.outputs.torch_version }}
      tests: ${{ steps.tests.outputs.matrix }}
    env:
      PLATFORM: linux
      RECEIPTS: ${{ inputs.receipts }}
      REF: ${{ inputs.pytorch_git_ref }}
      FAMILIES: ${{ inputs.amdgpu_families }}
      INDEX: ${{ vars.INDEX_STABLE }}
      WHEELGATE_SOURCE: ${{ vars.WHEELGATE_SOURCE }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ROCm/TheRock
          ref: ${{ inputs.ref }}
          persist-credentials: false
      - uses: OWNER/wheelgate/config/action@COMMIT
      - name: Install the rewriter, and the whole of wheelgate for fetch
        run: |
          python -m venv rewriter && rewriter/bin/pip install -r build_tools/packaging/requirements.txt
          python -m venv whole && whole/bin/pip install "wheelgate @ ${WHEELGATE_SOURCE:?}"
      - uses: ./.github/actions/configure_aws_product_publication_credentials
        with:
          release_type: prerelease
          product: pytorch
      # The verified channel has already left the other families' wheels behind. The rewriter
      # drops their extras, given the architectures that remain, with shared ones such as gfx115x.
      - name: Rewrite and stage
        id: stage
        run: |
          mkdir dist
          for receipt in $RECEIPTS; do
            whole/bin/wheelgate fetch "$receipt" --from s3://example-verified/verified/ --to "candidate/$receipt"
            cp "candidate/$receipt"/*.whl dist
          done
          kept=$(find dist -name 'amd_torch_device_*' | sed 's/.*_device_//; s/-.*//' | sort -u | paste -sd,)
          rewriter/bin/python build_tools/packaging/promote_packages.py \
            --input-dir dist --delete-old-on-success --multi-arch-targets "$kept"
          wheelgate stage dist --rewrites candidate --to s3://example-wheels/staging/stable/ \
            --dependency-index "${INDEX:?}" --platform "$PLATFORM" --ref "$REF" --families "$FAMILIES"
      - uses: OWNER/wheelgate/config/action/upload@COMMIT
        if: ${{ !cancelled() }}
      - name: Choose the runners
        id: tests
        run: |
          python build_tools/github_actions/configure_pytorch_test_matrix.py \
            --build-amdgpu-families "$FAMILIES" --platform "$PLATFORM"

  test:
    needs: rewrite
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.rewrite.outputs.tests) }}
    uses: ROCm/TheRock/.github/workflows/test_pytorch_wheels.yml@main
    with:
      amdgpu_family: ${{ matrix.amdgpu_family }}
      test_runs_on: ${{ matrix.test_runs_on }}
      package_index_url: ${{ needs.rewrite.outputs.index_url }}
      python_version: "3.12"
      torch_version: ${{ needs.rewrite.outputs.torch_version }}
      pytorch_git_ref: ${{ inputs.pytorch_git_ref }}
      repository: ROCm/TheRock
      ref: ${{ inputs.ref }}
