"""The progress bars of tqdm, Lightning and Ultralytics."""
