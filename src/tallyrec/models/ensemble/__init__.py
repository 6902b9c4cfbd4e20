"""`EnsemblePF`: the average of many short chains of a collapsed Gibbs sampler.

``docs/auto.md`` has the method. A fit turns `settings` into a `plan`, and its `trainer` runs each `chain`
and chooses the weights by `blending`. The `scorer` adds up the scores of its `members`.
"""
