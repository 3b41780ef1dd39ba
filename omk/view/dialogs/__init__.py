"""Questions and documents. They take the editor's place, so the conversation stays in sight."""
