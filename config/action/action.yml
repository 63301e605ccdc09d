name: wheelgate
description: Puts the job client on PATH, for `wheelgate stage`, `test`, `evidence` and `gate`.

inputs:
  platform:
    description: The default of --platform for `test` and `evidence`. By default the runner's system.
  python:
    description: The default of --python.
  ref:
    description: The default of --ref.
  family:
    description: The default of --family.
  axes:
    description: Values of --axis, such as "config=default shard=2".
  policy:
    description: The policy's path on the default branch. `test` reads its known failures.
  shadow:
    description: If true, `test` runs its command unwatched and never changes its exit status.

runs:
  using: composite
  steps:
    # In a container, only the variable holds the right path, and there may be no bash.
    - run: sh "$GITHUB_ACTION_PATH/install.sh"
      shell: ${{ runner.os == 'Windows' && 'bash' || 'sh' }}
      env:
        WHEELGATE_CHECK_RUN_ID: ${{ job.check_run_id }}
        WHEELGATE_INPUTS: ${{ toJSON(inputs) }}
        WHEELGATE_TOKEN: ${{ inputs.policy && github.token || '' }}
