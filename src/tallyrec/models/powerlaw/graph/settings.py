"""The settings of `PowerLawGraph`."""

from dataclasses import dataclass

from tallyrec.errors import SettingsError
from tallyrec.models.powerlaw.settings import ChainSettings
from tallyrec.settings import between, one_of, setting, whole

check_sigma = between(0, 0.999)


@dataclass(eq=False, repr=False)
class GraphSettings(ChainSettings):
    """`PowerLawGraph` documents each of these."""

    method: str = setting("gibbs", one_of("gibbs", "em"))
    n_sweeps: int = setting(200, whole(1, 10**8))
    em_passes: int = setting(60, whole(1, 10**8))
    sigma: float | None = setting(None, check_sigma)

    def _check_combination(self) -> None:
        super()._check_combination()
        if self.half_life is not None:
            raise SettingsError("A half-life weighs counts, which PowerLawGraph ignores. Use another model.")
