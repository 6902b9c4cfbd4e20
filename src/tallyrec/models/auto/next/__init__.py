"""What comes next in a visit: signals that propose and describe items, and a ranker that weighs them."""
