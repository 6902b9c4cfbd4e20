"""The public model classes, what a fitted model can do, and the model file."""
