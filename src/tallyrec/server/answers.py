"""The shapes of responses, for the OpenAPI schema."""

from pydantic import BaseModel, Field

from tallyrec.server.schemas import Id


class FromModel(BaseModel):
    """Which model answered."""

    fingerprint: str = Field(description="The first 16 digits of the model file's SHA-256.")
    fitted_at: str | None = Field(description="ISO 8601, in UTC. Null if the file does not record it.")


class Answer(FromModel):
    """What every answer to a query has."""

    notices: list[str] = Field(description="Warnings about the request, such as a value that no item has.")


class Ranked(BaseModel):
    """One entry of a list. A query may add columns of its own."""

    rank: int
    score: float
    probability: float | None = Field(None, description="Only from a model whose scores are probabilities.")


class RankedItem(Ranked):
    """One item of a list."""

    item: Id
    name: str | None = None
    low: float | None = Field(None, description="The lower end of the interval of `expected`.")
    high: float | None = Field(None, description="The upper end of the interval of `expected`.")
    expected: float | None = Field(None, description="The expected count, if an interval is asked for.")
    baskets: int | None = Field(None, description="From /together: those that hold it with the query.")
    confidence: float | None = Field(None, description="From /together: their share of the query's baskets.")
    lift: float | None = Field(
        None, description="From /together: the confidence over its share of all baskets."
    )


class RankedUser(Ranked):
    """One user of a list."""

    user: Id


class Items(Answer):
    """A list of items, best first."""

    items: list[RankedItem]
    list_id: str | None = Field(None, description="From a live server: what an event may name as its source.")
    unknown_items: list[str] = Field(description="Items of the history, visit or rules that the model lacks.")


class Users(Answer):
    """A list of users, best first."""

    users: list[RankedUser]
    unknown_users: list[str] = Field(description="Users of the rules that the model lacks.")


class Recommendations(Items):
    """A person's best items."""

    cold_start: bool = Field(description="Whether these are merely the most popular items.")


class UserList(BaseModel):
    """One user's part of a batch."""

    user: Id
    items: list[RankedItem]
    cold_start: bool
    list_id: str | None = None


class Batch(Answer):
    """Several users' best items, in the order of the request."""

    lists: list[UserList]
    cold_starts: int = Field(description="How many of the lists are merely the most popular items.")
    unknown_items: list[str] = Field(description="Items of the rules that the model lacks.")


class Predictions(Answer):
    """A number for each pair, in the order of the request."""

    scores: list[float]
    probabilities: list[float] | None = Field(None, description="If asked for, or if the scores are such.")
    low: list[float] | None = Field(None, description="The lower ends of the intervals, if asked for.")
    high: list[float] | None = Field(None, description="The upper ends of the intervals, if asked for.")
    expected: list[float] | None = Field(None, description="The expected counts that the intervals are of.")


class Contribution(BaseModel):
    """The part that one item of a history has in a score."""

    item: Id
    contribution: float
    name: str | None = None
    part: str | None = Field(None, description="With a visit: the signal through which the item acts.")


class Explanation(Answer):
    """A score and its parts, largest first."""

    score: float = Field(description="The sum of the parts.")
    prior: float
    parts: dict[str, float] = Field(
        description="The total of each part: taste, which is the items' contributions, any others, and prior."
    )
    items: list[Contribution]


class Health(FromModel):
    """The state of the server."""

    status: str
    model: str
    loads: int = Field(description="How many model files this worker has loaded since its start.")
    stale: bool = Field(description="Whether the file has been replaced by one that could not be loaded.")
    store: str | None = Field(None, description="From a live server: ok, or away.")


class Fault(BaseModel):
    """One fault in the shape of a request."""

    loc: list[str | int] = Field(description="The path to the field.")
    msg: str
    type: str


class Refusal(BaseModel):
    """Why a request was refused."""

    detail: list[Fault] | str
