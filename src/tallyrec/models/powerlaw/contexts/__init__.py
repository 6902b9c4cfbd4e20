"""The power-law model for a binary tensor of users, items and contexts. ``docs/powerlaw.md`` explains it.

User u has item i in context c with probability 1 - exp(-x), where x = Σ_k gamma_uk w_ik y_ck. Each factor's
y adds up to 1 over the C contexts, so the masses G, and with them every formula for the items, are those of
the model without contexts. The symbols that this adds are:

    y (C, K)            each factor's shares of the contexts, Dirichlet(eta, ..., eta)
    context_counts      n, each context's latent Poisson events by factor
    row                 a user in one context, whose factors are gamma_u y_c
    kappa               how many events the factors' shares are worth beside an item's own contexts
"""
