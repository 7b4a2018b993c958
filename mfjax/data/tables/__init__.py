"""Tables of labels, joined to their frames, and the tables that mfjax writes."""
