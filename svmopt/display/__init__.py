"""Output for people: tables, formulas, progress bars, and values quoted in messages."""
