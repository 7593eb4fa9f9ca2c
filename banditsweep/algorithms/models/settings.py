"""`[model]`: the network and the training budget that all neural algorithms share."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationError, model_validator

from banditsweep.datasets.problem import Shape
from banditsweep.plugins.signature import is_untyped
from banditsweep.settings import Settings, log_range, setting

if TYPE_CHECKING:
    from banditsweep.algorithms.models.own_network import OwnNetwork

BUILT_IN = ("mlp", "mirrored")
SHAPING = ("width", "depth", "hidden", "activation", "layer_norm", "dropout")  # the built-in networks
Steps = Annotated[int, Field(ge=1, le=1_000_000)] | Literal["pass"]
Sizes = Annotated[list[Annotated[int, Field(ge=1, le=65_536)]], Field(min_length=1, max_length=63)]


class ModelSettings(Settings):
    replaced_by_setting: ClassVar[dict[str, tuple[str, ...]]] = {"hidden": ("width", "depth")}
    # These two are set in the subclasses that `with_networks` makes.
    own_networks: ClassVar[dict[str, "OwnNetwork"]] = {}
    without_networks: ClassVar[type["ModelSettings"]]

    network: Literal["mlp", "mirrored"] = setting(
        "mlp",
        "`mlp`: biases and torch's usual start. `mirrored`: the paper's network, which starts at f = 0. "
        'Or a torch module of your own, as `"file.py:Class"`',
    )
    width: int = setting(100, "Units in each hidden layer (m)", ge=1, le=65_536)
    depth: int = setting(2, "Weight layers (L); 2 is one hidden layer", ge=2, le=64)
    hidden: Sizes | None = setting(
        None,
        "Each hidden layer's units, for `width` and `depth`; the first is m. An axis is [[64], [128, 64]]",
        neutral=None,
    )
    activation: Literal["relu", "tanh", "gelu"] = setting("relu", "Of every hidden layer", neutral="relu")
    layer_norm: bool = setting(False, "Normalise each hidden layer before its activation", neutral=False)
    dropout: float = setting(
        0.0, "Share of hidden units that each training sample loses", ge=0, le=0.999, neutral=0.0
    )
    loss: Literal["squared", "logistic", "softmax"] = setting(
        "squared", "`logistic` needs rewards in [0, 1]; `softmax` needs exactly one arm to pay"
    )
    reward_scale: float | None = setting(
        None,
        "Learn from rewards over this, in place of any rescaling. The largest reward lets `logistic` serve",
        gt=0,
    )
    optimizer: Literal["adam", "sgd"] = setting("adam", "As `torch.optim.Adam` or `torch.optim.SGD`")
    learning_rate: float = setting(0.007, "Step size", gt=0, search=log_range(1e-3, 1e-1, 5))
    lr_decay: float = setting(
        500.0,
        "In round t the step size is divided by √(1 + t / lr_decay); 0 keeps it fixed",
        ge=0,
    )
    weight_decay: float = setting(0.0, "Added to the gradient, times θ, after clipping", ge=0)
    regularization: float = setting(0.0, "λ in Σ(f − r)² + mλ‖θ − θ₀‖²", ge=0)
    clip_norm: float = setting(0.0, "Largest norm of the gradient; 0 does not clip", ge=0)
    batch_size: int = setting(64, "Samples in a minibatch", ge=1, le=1_000_000)
    newest: int = setting(4, "Latest samples that join every minibatch, up to half of it", ge=0)
    steps: Steps = setting(
        1, 'Minibatches in a fit, drawn with replacement; or "pass", one shuffled pass over the samples'
    )
    train_every: int = setting(1, "Rounds between fits", ge=1)
    early_rounds: int = setting(0, "Length of a denser schedule at the start", ge=0)
    early_train_every: int = setting(1, "Rounds between fits during `early_rounds`", ge=1)
    window: int = setting(0, "Train on this many of the latest samples; 0 keeps all", ge=0)
    stop_loss: float = setting(0.0, "End a fit once the loss is below this; 0 never does", ge=0)
    stop_over: Literal["batch", "pass"] = setting(
        "batch", "Whether `stop_loss` looks at each minibatch or at the mean over a pass's worth of them"
    )
    input_noise: float = setting(
        0.0, "Standard deviation of fresh noise on each training context, against overfitting", ge=0
    )
    average: int = setting(
        0, "Act with a moving average of the parameters over about this many fits; 0 uses the latest", ge=0
    )
    warmup_pulls: int | None = setting(
        None, "Forced pulls of each arm, in turn, at the start. Unset: 3 where arms are classes, else 0", ge=0
    )
    init_seed: int | None = setting(None, "Start every seed from this seed's parameters", ge=0)

    @model_validator(mode="after")
    def _suit_the_network(self) -> Self:
        if self.own_networks:
            self._take_the_networks_arguments()
        if self.network == "mirrored" and any(size % 2 for size in self.hidden_sizes()):
            raise ValueError(f"a mirrored network needs layers of even width, got {self.hidden_sizes()}")
        return self

    def _take_the_networks_arguments(self) -> None:
        """Of several networks' types and defaults for a setting, those of the chosen one count."""
        own, base = self.own_network, self.without_networks
        usual = [name for name in SHAPING if not own or name not in own.typed_arguments(base)]
        given = {name: getattr(self, name) for name in self.model_fields_set}
        for name in usual:
            vars(self)[name] = base.model_fields[name].default
        try:
            asked = [
                name for name in usual if not own or name == "width" or name in own.arguments.model_fields
            ]
            checked = ModelSettings.model_validate({name: given[name] for name in asked if name in given})
            vars(self).update({name: getattr(checked, name) for name in checked.model_fields_set})
            if own:
                typed, fields = own.typed_arguments(base), own.arguments.model_fields
                values = {
                    n: base.model_fields[n].default for n in typed if n in SHAPING and fields[n].is_required()
                }
                values |= {name: given[name] for name in typed if name in given}
                stand_ins = {name: 0 for name in fields if name not in typed and is_untyped(fields[name])}
                lent = {name: getattr(self, name) for name in fields if name not in typed}
                arguments = own.arguments.model_validate(lent | stand_ins | values)
                vars(self).update({name: getattr(arguments, name) for name in typed})
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{first['loc'][0]} does not suit {self.network}: {first['msg']}") from None

    @property
    def own_network(self) -> "OwnNetwork | None":
        return self.own_networks.get(self.network)

    @classmethod
    def added_by_networks(cls) -> set[str]:
        return (
            cls.model_fields.keys() - cls.without_networks.model_fields.keys() if cls.own_networks else set()
        )

    @classmethod
    def idle_under(cls, network: str) -> set[str]:
        """The settings that shape other networks than this. `width` is also the rules' m."""
        own, added = cls.own_networks.get(network), cls.added_by_networks()
        return {*added, *SHAPING} - {"width", *own.arguments.model_fields} if own else added

    def with_built_in_network(self) -> "ModelSettings":
        """In place of the user's own, the usual one of this `width`."""
        if not self.own_network:
            return self
        return ModelSettings.model_construct(
            **{n: getattr(self, n) for n in ModelSettings.model_fields if n not in ("network", *SHAPING[1:])}
        )

    def unreplaced_values(self) -> dict[str, Any]:
        values, idle = (
            self.model_dump(mode="json") if self.own_network else super().unreplaced_values(),
            self.idle_under(self.network) if self.own_networks else (),
        )
        return {name: value for name, value in values.items() if name not in idle} if idle else values

    def for_id(self) -> dict[str, Any]:
        own = self.own_network
        return super().for_id() | ({"network": own.plugin.fingerprint} if own else {})

    def used(self) -> dict[str, Any]:
        values = super().used()
        if not self.early_rounds:
            del values["early_train_every"]
        if not self.stop_loss:
            del values["stop_over"]
        return values

    def forced_rounds(self, shape: Shape) -> int:
        # Without a few pulls, one early miss can hide the commonest class from a near-greedy rule for good.
        usual = 0 if shape.encoding == "per_arm" else 3
        return shape.arms * (usual if self.warmup_pulls is None else self.warmup_pulls)

    def hidden_sizes(self) -> list[int]:
        return self.hidden or [self.width] * (self.depth - 1)

    @property
    def has_plain_units(self) -> bool:
        return self.activation == "relu" and not self.layer_norm and not self.dropout

    @property
    def newest_rows(self) -> int:
        return min(self.newest, self.batch_size // 2)

    @property
    def first_fit(self) -> int:
        """How many rewards it waits for."""
        if self.early_train_every <= self.early_rounds:
            return self.early_train_every
        return (self.early_rounds // self.train_every + 1) * self.train_every
