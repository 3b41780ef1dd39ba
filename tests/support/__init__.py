"""What the tests share: a scripted model server, and ways to drive omk as a user does."""
