"""Packs what a GPU host with no network needs to check and benchmark shardd."""
