"""Answers in the user's terms: solutions, and the reports and certificates on them."""
