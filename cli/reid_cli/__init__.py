"""The `reid-sdk` command line. Each command parses arguments, calls the SDK and prints."""
