"""libFuzzer targets for the readers of files that come from strangers."""
