"""Learning and cost curves of every method, and plans of what to label next."""
