"""Measures shardd against its peers, as ratios within one interleaved run."""
