"""The session that front ends drive, and the parts it is made of."""
