from tests.sessions.conftest import desk, open_desk

__all__ = ["desk", "open_desk"]
