"""The variant whose users are a compound process too. ``docs/powerlaw.md`` gives the equations.

User u has item i with probability 1 - exp(-x), where x = Σ_k d_k v_uk w_ik. Each side is a `Side`:

    users.r, users.beta     the users' sizes and profiles, whose product is v. Their lam is called a
    items.r, items.beta     the same for w
    strengths (K,)          d. It plays the role of the plain model's a / b
    masses (K,)             what a side meets: d times the total weights of the other, observed or not
"""
