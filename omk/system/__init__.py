"""Files, processes and text: what every other layer needs from the operating system."""
