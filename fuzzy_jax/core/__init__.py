"""Rules, memberships, losses and inference: the pure mathematics that every other layer imports."""
