# Publishes one promotion on PyPI and as a GitHub release: the bytes that passed, built nowhere anew.
# It is safe to run again. PyPI takes the same bytes twice, and the release is a draft until the end.
# It stops at a yank, a discard, or a hold of the channel or of one before it. After a hold, re-run it.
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
# GitHub may refuse that if the workflows have changed since. Then push the tag yourself, and re-run.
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
  # One job, so that a re-run always begins by looking for a yank, a discard or a hold.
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

      # Only the files of this step are published. To leave some projects out, add --project for
      # each of the others. If PyPI has raised your limits, add --file-limit or --project-limit.
      - name: Fetch and check the files
        env:
          PYPI_INDEX: ${{ vars.PYPI_INDEX }}
        run: |
          wheelgate fetch --from "${RELEASE_URL:?Set WHEELGATE_RELEASE_URL.}" --to dist \
            --check pypi --index "${PYPI_INDEX:?Set this repository variable.}" \
            -- "$RECEIPT" > SHA256SUMS

      # GITHUB_TOKEN may not touch a release whose target has other workflows than the default
      # branch. So the tag marks the commit, and a draft's target is always the default branch.
      - name: Find or draft the release
        env:
          COMMIT: ${{ inputs.commit }}
          DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
          GH_TOKEN: ${{ github.token }}
        run: |
          fields=isDraft,isImmutable,isPrerelease,targetCommitish,assets
          if ! gh release view --json "$fields" -- "$TAG" > release.json 2> error.txt; then
            grep -qx "release not found" error.txt || { cat error.txt; exit 1; }
            early=false
            [[ ! "$TAG" =~ [0-9](a|b|rc|\.dev)[0-9] ]] || early=true
            gh release create --draft --prerelease="$early" \
              --title "$TAG" --notes "Released by wheelgate as \`$RECEIPT\`." -- "$TAG"
            echo "{\"isDraft\": true, \"isPrerelease\": $early, \"assets\": []}" > release.json
          fi
          [[ $(jq .isDraft release.json) == true ]] || exit 0

          target=$(jq -r '.targetCommitish // env.DEFAULT_BRANCH' release.json)
          commit=${COMMIT:-$target}
          if [[ $commit != "$DEFAULT_BRANCH" ]] &&
            ! gh api --silent "repos/$GH_REPO/git/ref/tags/$TAG" 2> error.txt; then
            grep -qF "HTTP 404" error.txt || { cat error.txt; exit 1; }
            sha=$(gh api --jq .sha "repos/$GH_REPO/commits/$commit")
            gh api --silent "repos/$GH_REPO/git/refs" -f ref="refs/tags/$TAG" -f sha="$sha" || {
              echo "::error::Nothing is published yet. Push the tag $TAG at $sha, and re-run."
              exit 1
            }
          fi
          [[ $target == "$DEFAULT_BRANCH" ]] || gh release edit --target "$DEFAULT_BRANCH" -- "$TAG"

      - name: Attach the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          files=()
          while read -r sha256 name; do
            attached=$(jq -r --arg name "$name" \
              '.assets[] | select(.name == $name and .state == "uploaded") | .digest' release.json)
            [[ $attached != "sha256:$sha256" ]] || continue
            if [[ $attached && $(jq .isDraft release.json) != true ]]; then
              echo "::error::The published release $TAG has other bytes as $name."
              exit 1
            fi
            files+=("dist/$name")
          done < SHA256SUMS
          ((${#files[@]})) || exit 0
          if [[ $(jq .isImmutable release.json) == true ]]; then
            echo "::warning::Release $TAG is published and immutable, so it lacks ${files[*]}."
          else
            gh release upload --clobber -- "$TAG" "${files[@]}"
          fi

      # From here on fetch only serves to look for a yank, a discard or a hold again.
      - name: Upload them to PyPI
        run: |
          wheelgate fetch --from "$RELEASE_URL" --to dist -- "$RECEIPT"
          mapfile -t checked < <(sed 's|^[0-9a-f]*  |dist/|' SHA256SUMS)
          twine upload --non-interactive --disable-progress-bar "${checked[@]}"

      # GitHub would mark any release as Latest, even an old line's patch.
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          [[ $(jq .isDraft release.json) == true ]] || exit 0
          wheelgate fetch --from "$RELEASE_URL" --to dist -- "$RECEIPT"
          gh api --paginate "repos/$GH_REPO/releases" \
            --jq '.[] | select(.draft or .prerelease | not) | .tag_name' > published.txt
          latest=$(python - <<'END'
          import json, os, re
          from packaging.version import InvalidVersion, Version

          def final_version(tag):
              try:
                  version = Version(re.sub(r"^\D*", "", tag))
              except InvalidVersion:
                  return None
              return None if version.is_prerelease else version

          ours = final_version(os.environ["TAG"])
          others = filter(None, map(final_version, open("published.txt")))
          is_highest = ours is not None and all(ours >= other for other in others)
          print(json.dumps(is_highest and not json.load(open("release.json"))["isPrerelease"]))
          END
          )
          gh release edit --draft=false --latest="$latest" -- "$TAG"
