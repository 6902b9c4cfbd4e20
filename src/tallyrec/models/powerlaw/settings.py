"""The settings of `PowerLawMF`, and which of them go together."""

from dataclasses import dataclass

from tallyrec.errors import SettingsError
from tallyrec.settings import Settings, between, flag, one_of, setting, whole

check_sigma = between(-10, 0.999)
check_tau = between(0, 1e6)

_DEFAULT_BUDGET = 4  # times the default n_sweeps


@dataclass(eq=False, repr=False)
class ChainSettings(Settings):
    """How many chains a power-law model runs, and for how long."""

    n_chains: int = setting(4, whole(1, 1024))
    n_sweeps: int = setting(500, whole(1, 10**8))
    max_sweeps: int | None = setting(None, whole(1, 10**8))

    def _longest_chain(self) -> int:
        """The sweeps of a chain that never settles: ``n_sweeps``, doubled as often as the budget allows."""
        is_default = self.n_sweeps == type(self).n_sweeps
        budget = self.max_sweeps or self.n_sweeps * (_DEFAULT_BUDGET if is_default else 1)
        return self.n_sweeps << ((budget // self.n_sweeps).bit_length() - 1)

    def _check_combination(self) -> None:
        if self.max_sweeps is not None and self.max_sweeps < self.n_sweeps:
            raise SettingsError(
                f"max_sweeps must be at least n_sweeps, {self.n_sweeps:,}, not {self.max_sweeps:,}."
            )


@dataclass(eq=False, repr=False)
class PowerLawSettings(ChainSettings):
    """`PowerLawMF` documents each of these."""

    method: str = setting("gibbs", one_of("gibbs", "thinning", "em"))
    em_passes: int = setting(100, whole(1, 10**8))
    sigma: float | None = setting(None, check_sigma)
    closed_catalogue: bool = setting(False, flag)
    tau: float = setting(1.0, check_tau)
    learn_tau: bool = setting(False, flag)
    per_factor: bool = setting(False, flag)
    open_users: bool = setting(False, flag)

    def _check_combination(self) -> None:
        super()._check_combination()
        allows_negative_sigma = self.closed_catalogue if self.sigma is None else self.sigma < 0
        if allows_negative_sigma or self.sigma == 0:
            refuse_stable_process(self.tau)
        if self.half_life is not None:
            raise SettingsError("A half-life weighs counts, which PowerLawMF ignores. Use another model.")
        if self.learn_tau and self.tau == 0:
            raise SettingsError("With learn_tau, tau is where the chains start, and must be above 0.")
        if allows_negative_sigma and self.method == "thinning":
            raise SettingsError("Adaptive thinning needs sigma of 0 or more. Use the method gibbs.")
        if self.open_users and (self.learn_tau or self.tau != 1):
            raise SettingsError("With open_users the factors' strengths set the scale. Leave tau at 1.")
        if self.open_users and self.method == "thinning":
            raise SettingsError("open_users has one sampler, which thins already. Use the method gibbs.")
        if self.method == "em" and (self.learn_tau or self.per_factor):
            raise SettingsError("EM learns neither tau, lambda nor a. Use the method gibbs.")


def refuse_stable_process(tau: float) -> None:
    """Raise if tau is 0. Call this where sigma may be 0 or less, for which that process does not exist."""
    if tau == 0:
        raise SettingsError("With tau = 0, the stable process, sigma must be above 0.")
