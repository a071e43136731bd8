"""Models: what they hold, how the next is learnt, and when."""
