"""A model together with the events since its fit.

`events` checks what arrives, and the `store` makes it durable. A `follower` reads the store into a `tail`,
and makes a `view` of the model and the tail, which every query takes for a fit. `refit` moves the store's
events into a new model. `monitoring` and `experiment` compare the recorded lists with what came after them.
"""
