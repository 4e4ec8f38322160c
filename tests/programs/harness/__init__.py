"""What the tests run, what they run it on, and what they compare it with."""
