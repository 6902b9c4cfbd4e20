"""The nonparametric model of an undirected graph without self-links. ``docs/powerlaw.md`` has the equations.

Nodes i and j are linked with probability 1 - exp(-2 w_i . w_j). Each node's weights w = r beta come from the
process that gives `PowerLawMF` its items, and the code keeps that package's symbols. Shapes are in N nodes
with an edge, the *observed* ones, and K factors:

    counts (N, K)       m, the latent Poisson events on each node's edges, by factor
    masses (K,)         S, the observed nodes' total weights
    unobserved (K,)     W*, those of the infinitely many nodes without an edge
    squares             Q*, the sum of the squares of those nodes' weights

No unobserved node has an edge, to an observed one or to another, with probability
exp(-2 S . W* - W* . W* + Q*).
"""
