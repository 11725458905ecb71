"""Who is who, and who sees what: tokens, people, absences and visibility."""
