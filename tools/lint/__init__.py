"""Checks the format, lints and types of the project's C++, Rust and Python."""
