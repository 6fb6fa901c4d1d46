"""The base classes of every paper's network."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional


class Network(nn.Module):
    """A feature extractor with a `head`. It takes inputs as stored, so the model file has all scaling."""

    head: nn.Module
    # The rewrites from `common.models.cpu_ops` that the LightningModule applies to this network's layers.
    cpu_ops: tuple[Callable[[nn.Module], nn.Module], ...] = ()

    def features(self, inputs: Tensor) -> Tensor:
        """Return each sample's feature vector, for the head and the out-of-distribution (OOD) score."""
        raise NotImplementedError

    def compute_raw_features(self, inputs: Tensor) -> Tensor:
        """Return a short vector for each sample that does not depend on training, for a second OOD score.

        Learned features can be invariant to what makes a sample unusual.
        """
        values = inputs.float()
        if values.ndim == 4:
            values = functional.interpolate(values, size=(32, 32), mode="bilinear")
            values = functional.avg_pool2d(values, 4)
        return values.flatten(1)

    def compute_outputs(self, inputs: Tensor, features: Tensor) -> Tensor:
        """Return the logits or the regression outputs, given the `features` of `inputs`."""
        return self.head(features)

    def combine_ood_scores(
        self, inputs: Tensor, feature_scores: Tensor, raw_feature_scores: Tensor
    ) -> Tensor:
        """Combine the OOD scores of the learned and the raw features. A result above 1 means OOD."""
        return feature_scores.maximum(raw_feature_scores)

    def get_class_axes(self) -> dict[str, int]:
        """Return the class axis of each tensor that has an entry for each class, by `state_dict` key."""
        layer_name, last_layer = list(self.head.named_modules(prefix="head"))[-1]
        return {key: 0 for key, _ in last_layer.named_parameters(layer_name)}

    def load_pretrained(self, weights_path: str) -> None:
        """Load `weights_path` or, if that is empty, the hub's weights into each child that is a backbone."""
        for layer in self.children():
            if load_weights := getattr(layer, "load_pretrained_weights", None):
                load_weights(weights_path)

    def for_export(self) -> "Network":
        """Return an equivalent network in the form that is fastest for inference."""
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        return self.compute_outputs(inputs, self.features(inputs))


class SelfJudging(Network):
    """A self-calibrating network, which fits fast enough to calibrate by cross-validation."""

    def get_temperature(self) -> float | None:
        """Return the softmax temperature, or None if there were too few samples to fit it."""
        raise NotImplementedError

    def compute_ood_score(self, inputs: Tensor, features: Tensor) -> Tensor:
        """Return the OOD score of each sample. A score above 1 means OOD."""
        raise NotImplementedError
