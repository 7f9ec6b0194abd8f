"""Projects the rest of a run that `--quick` stopped."""
