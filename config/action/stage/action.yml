name: wheelgate stage
description: Installs the job client, stages a build and uploads its manifest.

inputs:
  dist:
    description: The directory that holds the wheels.
    default: dist
  to:
    description: The channel's staging store.
  url:
    description: Where test jobs can read the store. By default the bucket's own address.
  dependency-index:
    description: An index with the packages that the wheels require.
  platform:
    description: The cell's platform. By default the runner's system.
  python:
    description: The cell's Python. By default the wheels' own.
  ref:
    description: The ref that was built. By default the run's.
  families:
    description: The built families, as "A;B".
  axes:
    description: Values of the channel's axes, such as "cuda=126 torch=2.9.0".
  checkouts:
    description: Globs of the Git checkouts that were built, that of the ref first.

outputs:
  index_url:
    description: The index from which test jobs install.
    value: ${{ steps.stage.outputs.index_url }}

runs:
  using: composite
  steps:
    - id: stage
      run: sh "$GITHUB_ACTION_PATH/../install.sh" "$GITHUB_ACTION_PATH/../stage.py"
      shell: ${{ runner.os == 'Windows' && 'bash' || 'sh' }}
      env:
        WHEELGATE_CHECK_RUN_ID: ${{ job.check_run_id }}
        # In a container, the runner would rewrite a variable that starts with a host's path.
        WHEELGATE_INPUTS: ${{ toJSON(inputs) }}
    - uses: actions/upload-artifact@330a01c490aca151604b8cf639adc76d48f6c5d4 # v5.0.0
      with:
        name: ${{ steps.stage.outputs.manifest_artifact }}
        path: ${{ steps.stage.outputs.manifests }}
        if-no-files-found: error
        overwrite: true
