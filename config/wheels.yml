# Builds and tests every cell of one ref. wheelgate starts it, with the matrix of its policy.
# Your own steps go into wheels-cell.yml.
name: Wheels
run-name: Wheels ${{ inputs.channel }} ${{ inputs.ref }} (${{ inputs.id }})

on:
  workflow_dispatch:
    inputs:
      id:
        description: Ties this run to wheelgate's request
      channel:
        description: The policy's channel
        required: true
      ref:
        description: The branch or tag to build
        required: true
      head:
        description: The commit to build instead, in the channel "pulls"
      matrix:
        description: The cells, as `wheelgate plan` prints them
        required: true

permissions: {}

jobs:
  # A branch may move during the run, and all cells must build the same commit.
  commit:
    name: Find the commit
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      sha: ${{ steps.checkout.outputs.commit }}
    steps:
      - id: checkout
        uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          # The channel "release" builds tags. A bare name would prefer a branch of that name.
          ref: >-
            ${{ inputs.channel == 'pulls' && inputs.head
            || inputs.channel == 'release' && format('refs/tags/{0}', inputs.ref)
            || inputs.ref }}
          sparse-checkout: .github
          persist-credentials: false

  cell:
    name: ${{ matrix.platform }} | py ${{ matrix.python }} | ${{ matrix.ref }}
    needs: commit
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(inputs.matrix) }}
    permissions:
      contents: read
      id-token: write # For the AWS role.
    uses: ./.github/workflows/wheels-cell.yml # zizmor: ignore[self-repository]
    with:
      cell: ${{ toJSON(matrix) }}
      channel: ${{ inputs.channel }}
      commit: ${{ needs.commit.outputs.sha }}
