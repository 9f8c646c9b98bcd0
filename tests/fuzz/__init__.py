"""Coverage-guided fuzzing of all that reads untrusted input. See docs/testing.md."""
