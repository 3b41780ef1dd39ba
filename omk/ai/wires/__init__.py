"""The wire APIs: how each one wants a prompt written, and how it streams a reply."""
