# Publishes one promotion on PyPI and as a GitHub release: the bytes that passed, built nowhere anew.
# It is safe to run again. PyPI takes the same bytes twice, and the release is a draft until the end.
#
# wheelgate starts it, given this in its policy:
#
#   [[channels.stable.follow_ups]]
#   name = "publish"
#   file = "publish.yml"
#   per = "promotion"
#   inputs = { id = "{id}", receipt = "{receipt}", tag = "v{version}" }
#
# If the sources are in this repository, add commit = "{sha}", so that a new tag is made there.
# On PyPI, add this file and the environment "pypi" as a trusted publisher of each project.
# Limit that environment to the default branch. It needs these variables:
#   WHEELGATE_SOURCE       git+https://HOST/OWNER/wheelgate@COMMIT, or the URL of a wheel of yours
#   WHEELGATE_RELEASE_URL  the channel's release_url
#   PYPI_INDEX             the URL of PyPI's simple index
name: Publish
run-name: Publish ${{ inputs.tag }} from ${{ inputs.receipt }} (${{ inputs.id }})

on:
  workflow_dispatch:
    inputs:
      receipt:
        description: The promotion's id
        required: true
      tag:
        description: The release's tag
        required: true
      commit:
        description: Where to make the tag if it does not exist. Empty for the default branch's head
        default: ""
      id:
        description: wheelgate's id of this run
        default: ""

permissions: {}

concurrency:
  group: publish-${{ inputs.receipt }}

defaults:
  run:
    shell: bash

jobs:
  # One job, so that a re-run always begins by looking for a yank.
  publish:
    name: Publish
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      contents: write # For the release.
      id-token: write # twine trades it for a token of PyPI's.
    env:
      RECEIPT: ${{ inputs.receipt }}
      TAG: ${{ inputs.tag }}
      RELEASE_URL: ${{ vars.WHEELGATE_RELEASE_URL }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"
      - name: Install wheelgate
        env:
          WHEELGATE_SOURCE: ${{ vars.WHEELGATE_SOURCE }}
        run: |
          python -m pip install twine==7.0.0 \
            "wheelgate[pypi] @ ${WHEELGATE_SOURCE:?Set this repository variable.}"

      # If PyPI has raised your limits, add --file-limit or --project-limit.
      - name: Fetch and check the files
        env:
          PYPI_INDEX: ${{ vars.PYPI_INDEX }}
        run: |
          wheelgate fetch --from "${RELEASE_URL:?Set WHEELGATE_RELEASE_URL.}" --to dist \
            --check pypi --index "${PYPI_INDEX:?Set this repository variable.}" \
            -- "$RECEIPT" > SHA256SUMS

      - name: Attach them to a draft release
        env:
          COMMIT: ${{ inputs.commit }}
          GH_TOKEN: ${{ github.token }}
        run: |
          if ! gh release view --json isDraft,assets -- "$TAG" > release.json 2> error.txt; then
            grep -qx "release not found" error.txt || { cat error.txt; exit 1; }
            early=false
            [[ ! "$TAG" =~ [0-9](a|b|rc|\.dev)[0-9] ]] || early=true
            gh release create --draft --prerelease="$early" ${COMMIT:+--target "$COMMIT"} \
              --title "$TAG" --notes "Released by wheelgate as \`$RECEIPT\`." -- "$TAG"
            echo '{"isDraft": true, "assets": []}' > release.json
          fi
          jq -r '.assets[] | select(.state == "uploaded") | "\(.digest) \(.name)"' \
            release.json > attached.txt
          files=()
          while read -r sha256 name; do
            grep -qxF "sha256:$sha256 $name" attached.txt || files+=("dist/$name")
          done < SHA256SUMS
          if ((${#files[@]})); then
            # Only a draft's files are ever replaced.
            gh release upload --clobber="$(jq .isDraft release.json)" -- "$TAG" "${files[@]}"
          fi

      # This fetch downloads nothing. It stops the upload if there has been a yank meanwhile.
      - name: Upload them to PyPI
        run: |
          wheelgate fetch --from "$RELEASE_URL" --to dist -- "$RECEIPT"
          twine upload --non-interactive --disable-progress-bar dist/*

      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release edit --draft=false -- "$TAG"
