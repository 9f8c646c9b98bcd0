"""The conformance suite: .kasm files with their expectations in comments. See docs/testing.md."""
