"""A made-up listening log, for trying tallyrec without data of one's own.

It is drawn from none of the models. As in real logs, taste and fame decide *whom* a listener plays, while
*how often* is mostly noise with a heavy tail: many artists are tried once, and a few are played for weeks.
"""

import itertools

import numpy as np

from tallyrec.data.events import Events, sum_pairs
from tallyrec.data.table import Table
from tallyrec.data.traffic import DAY
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.io.interactions import Interactions

_GENRES = "ambient blues country disco folk funk jazz metal punk reggae soul techno"
_FIRST_WORDS = (
    "Amber Borrowed Brass Chalk Copper Crooked Distant Drowsy Eleventh Feral Foggy Gilded Hollow Indigo "
    "Inland Lunar Marble Mossy Nimble Northern Opal Patient Pewter Quiet Restless Rusted Saffron Salted "
    "Slanted Tidal Umber Unlit Vacant Velvet Wandering Waxen Wicker Winter Woollen Zinc"
)
_SECOND_WORDS = (
    "Almanacs Anchors Aqueducts Badgers Balconies Barometers Beacons Canals Chimneys Comets Compasses "
    "Ferries Foundries Gondolas Harbours Herons Kettles Ladders Lanterns Larches Lighthouses Magnets "
    "Meadows Moths Orchards Otters Parasols Pendulums Pylons Quarries Radiators Satellites Sundials "
    "Telegrams Thimbles Trams Turbines Walruses Weathervanes Windmills"
)
_KITS = (
    ("teapot", "sencha", "strainer", "teacups"),
    ("coffee beans", "coffee mill", "paper filters", "milk jug"),
    ("trowel", "tulip bulbs", "compost", "gloves"),
    ("sketchbook", "charcoal", "fixative", "eraser"),
    ("nappies", "baby wipes", "baby lotion", "bibs"),
)
_STAPLES = ("bananas", "milk", "bread")
_START = 1_735_689_600  # 2025-01-01, in seconds since 1970


def shop_orders(n_customers: int = 400, n_orders: int = 4000, seed: int = 0) -> Interactions:
    """Half a year of a small shop. An order holds some of one kit, most often its customer's, and staples."""
    rng = np.random.default_rng(seed)
    customers = rng.integers(n_customers, size=n_orders)
    kits = np.where(rng.random(n_orders) < 0.5, customers, rng.integers(len(_KITS), size=n_orders)) % len(
        _KITS
    )
    products = np.column_stack([np.array(_KITS)[kits], np.tile(_STAPLES, (n_orders, 1))])
    orders, places = np.nonzero(rng.random(products.shape) < (0.7, 0.6, 0.5, 0.4, 0.4, 0.3, 0.2))
    times = _START + rng.integers(int(180 * DAY), size=n_orders)
    lines = {
        "order": orders,
        "customer": customers[orders],
        "product": products[orders, places],
        "time": times[orders],
    }
    return Interactions.from_frame(Table(lines))


def timed_listening_log(
    n_listeners: int = 1000, n_artists: int = 600, n_weeks: int = 26, seed: int = 0
) -> Interactions:
    """Dated sessions of plays of at most 1,600 invented bands, with trends and repeats.

    Each band releases one record, which draws listeners for some weeks. In a session a listener either picks
    a band by taste and by its fame that week, or goes back to one that they played lately.
    """
    rng = np.random.default_rng(seed)
    styles, affinity, fame = _scene(rng, n_listeners, n_artists)
    release_weeks = rng.uniform(-4, n_weeks, n_artists)
    buzz = rng.lognormal(np.log(10), 1.5, n_artists)
    weekly_sessions = rng.lognormal(np.log(2), 0.6, n_listeners)
    loyalty = rng.beta(3, 4, n_listeners)  # the chance that a session goes back to a band

    habit = np.zeros(affinity.shape)
    weeks = []
    for week in range(n_weeks):
        age = week - release_weeks
        appeal = affinity * fame * (1 + buzz * (age >= 0) * np.exp2(-np.abs(age) / 3))
        returning = (loyalty * habit.any(axis=1))[:, None]
        chances = (1 - returning) * _shares(appeal) + returning * _shares(habit)
        listeners, artists = np.nonzero(rng.random(chances.shape) < weekly_sessions[:, None] * chances)
        habit *= 0.8
        habit[listeners, artists] += 1
        weeks.append((listeners, artists, 7 * week + rng.integers(7, size=len(artists))))
    listeners, artists, days = map(np.concatenate, zip(*weeks, strict=True))

    activity = rng.lognormal(np.log(8), 0.8, n_listeners)
    noise = rng.lognormal(0, 1.5, len(artists))
    plays = 1 + rng.poisson(activity[listeners] * np.sqrt(affinity[listeners, artists]) * noise)

    events = Events(
        listeners.astype(np.int32),
        artists.astype(np.int32),
        plays.astype(np.float32),
        _START + days * float(DAY),
    )
    pairs = sum_pairs(events.users, events.items, events.values, affinity.shape)
    log = Interactions(
        Vocabulary(np.arange(n_listeners)), Vocabulary(np.arange(n_artists)), pairs, events=events
    )
    return log.with_names(_band_names(rng, styles))


def _scene(
    rng: np.random.Generator, n_listeners: int, n_artists: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each artist's mix of genres, each listener's affinity for each artist, and each artist's fame."""
    n_genres = len(_GENRES.split())
    styles = rng.dirichlet(np.full(n_genres, 0.05), n_artists)
    tastes = rng.dirichlet(np.full(n_genres, 0.15), n_listeners)
    fame = rng.permutation(np.arange(5, n_artists + 5) ** -0.9)
    affinity = tastes @ styles.T + 0.005  # anyone may stumble on anything
    return styles, affinity, fame


def _band_names(rng: np.random.Generator, styles: np.ndarray) -> dict[int, str]:
    """An invented name for each artist, with their main genre."""
    word_pairs = itertools.product(_FIRST_WORDS.split(), _SECOND_WORDS.split())
    bands = rng.permutation([" ".join(words) for words in word_pairs])
    genres = _GENRES.split()
    return {
        artist: f"{bands[artist]} ({genres[genre]})" for artist, genre in enumerate(styles.argmax(axis=1))
    }


def _shares(values: np.ndarray) -> np.ndarray:
    """Each row scaled to sum to 1. A row of zeros stays as it is."""
    totals = values.sum(axis=1, keepdims=True)
    return np.asarray(values / np.where(totals > 0, totals, 1))
