"""Finds what a call would destroy that omk cannot take back.

`programs` and `git` say what each program does to which files, `places` which files matter, and
`finder` puts the two together with what the snapshots hold.
"""
