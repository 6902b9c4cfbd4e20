"""Every model, with settings small enough for a test."""

import tallyrec

MAKERS = {
    "fasthnbf": (tallyrec.FastHNBF, {}),
    "fasthnbf-zeros": (tallyrec.FastHNBF, {"zero_exposure": 100.0}),
    "hnbf": (tallyrec.HNBF, {}),
    "nbf": (tallyrec.NBF, {}),
    "hpf": (tallyrec.HPF, {}),
    "bhpf": (tallyrec.HPF, {"binarize": True}),
}


def make(kind, **settings):
    model, quick = MAKERS[kind]
    if hasattr(model, "max_epochs"):
        quick = {"n_factors": 4, "warm_sweeps": 40, "max_epochs": 12} | quick
    return model(**({"n_threads": 2} | quick | settings))
