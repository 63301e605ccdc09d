name: wheelgate upload
description: Uploads the manifests and the evidence that this job has written.

runs:
  using: composite
  steps:
    # An artifact is named by its first record, the job's own folder and the attempt.
    - id: names
      if: always()
      shell: ${{ runner.os == 'Windows' && 'bash' || 'sh' }}
      run: |
        if [ -z "${WHEELGATE_CLIENT-}" ]; then
          echo "::warning::Nothing is uploaded: wheelgate's Action has not run in this job."
          exit
        fi
        cd "$WHEELGATE_RECORDS"
        for kind in manifest evidence; do
          set -- "wheelgate-$kind"*.json
          if [ -f "$1" ]; then
            echo "$kind=${1%.json}-${WHEELGATE_CLIENT##*-}-$GITHUB_RUN_ATTEMPT" >> "$GITHUB_OUTPUT"
          fi
        done
    - if: always() && steps.names.outputs.manifest
      uses: actions/upload-artifact@330a01c490aca151604b8cf639adc76d48f6c5d4 # v5.0.0
      with:
        name: ${{ steps.names.outputs.manifest }}
        path: ${{ env.WHEELGATE_RECORDS }}/wheelgate-manifest*.json
        if-no-files-found: error
        overwrite: true
    - if: always() && steps.names.outputs.evidence
      uses: actions/upload-artifact@330a01c490aca151604b8cf639adc76d48f6c5d4 # v5.0.0
      with:
        name: ${{ steps.names.outputs.evidence }}
        path: ${{ env.WHEELGATE_RECORDS }}/wheelgate-evidence*.json
        if-no-files-found: error
        overwrite: true
