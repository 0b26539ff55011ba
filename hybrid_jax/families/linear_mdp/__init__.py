"""MDPs whose transitions and rewards are linear in known features."""
