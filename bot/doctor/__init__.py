"""Internal: the checks that `wheelgate doctor` runs on the App, policy, workflows and stores."""
