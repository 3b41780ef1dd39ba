"""The soak, the fuzzer and the trials of limits. docs/development.md says how to run them."""
