"""Finding secrets, masking them for people, and putting them back into an edit."""
