"""AutoPF: the probability of an event, from signals whose coefficients the log's latest window decides.

The `trainer` cuts the log into `windows`, and takes a `snapshot` of it. Each of the `signals` turns a
snapshot into `features`, `learning` finds their `coefficients`, and the `predictor` combines the two.
"""
