name: wheelgate
description: Puts the job client on PATH, for `wheelgate stage`, `test`, `evidence` and `gate`.

runs:
  using: composite
  steps:
    # In a container, only the variable holds the right path, and there may be no bash.
    - run: sh "$GITHUB_ACTION_PATH/install.sh"
      shell: ${{ runner.os == 'Windows' && 'bash' || 'sh' }}
      env:
        WHEELGATE_CHECK_RUN_ID: ${{ job.check_run_id }}
