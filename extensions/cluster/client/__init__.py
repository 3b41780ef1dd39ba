"""The side of a cluster that runs where the user is."""
