"""Messages, the model catalogue, the wire APIs and history repair."""
