"""Python scripts that direct agents. The script has a process of its own; its nodes run here."""
