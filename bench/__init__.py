"""Times calve beside commands that do only part of its job. Run it with scripts/bench."""
