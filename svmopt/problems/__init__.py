"""The problems that a user can state, and the one standard form to which they all reduce."""
