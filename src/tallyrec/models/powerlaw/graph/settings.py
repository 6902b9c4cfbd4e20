"""The settings of `PowerLawGraph`."""

from dataclasses import dataclass

from tallyrec.errors import SettingsError
from tallyrec.settings import Settings, between, one_of, setting, whole

check_sigma = between(0, 0.999)


@dataclass(eq=False, repr=False)
class GraphSettings(Settings):
    """`PowerLawGraph` documents each of these."""

    method: str = setting("gibbs", one_of("gibbs", "em"))
    n_chains: int = setting(4, whole(1, 1024))
    n_sweeps: int = setting(200, whole(1, 10**8))
    em_passes: int = setting(60, whole(1, 10**8))
    sigma: float | None = setting(None, check_sigma)

    def _check_combination(self) -> None:
        if self.half_life is not None:
            raise SettingsError("A half-life weighs counts, which PowerLawGraph ignores. Use another model.")
