"""The entry tree and its JSONL file."""
