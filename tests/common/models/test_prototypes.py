import numpy as np
import torch

from common.models.prototypes import OODOptions, Prototypes, _fit_lda


def test_prototypes_ignore_within_class_variation_and_flag_unknown_class():
    torch.manual_seed(0)
    class_means = torch.randn(5, 40)
    targets = torch.arange(4).repeat_interleave(50)
    nuisance_direction = 10 * torch.nn.functional.normalize(torch.randn(1, 40))

    def generate_views(class_indices):
        embeddings = class_means[class_indices] + torch.randn(len(class_indices), 1) * nuisance_direction
        return embeddings[:, None] + 0.3 * torch.randn(len(class_indices), 4, 40)

    network = Prototypes(40, 4, 0.15).eval()
    network.fit(generate_views(targets), targets, np.arange(len(targets)), 2)
    known_views = generate_views(targets)[:, :2]
    ood_views = generate_views(torch.full((20,), 4))[:, :2]
    assert network(known_views).argmax(1).equal(targets)
    assert (network.compute_ood_score(known_views, network.features(known_views)) > 1).float().mean() < 0.15
    assert (network.compute_ood_score(ood_views, network.features(ood_views)) > 1).all()


def test_prototypes_probabilities_match_posterior_of_overlapping_classes():
    torch.manual_seed(0)
    targets = torch.arange(2).repeat(300)
    views = torch.randn(600, 1, 5) + (2 * targets - 1)[:, None, None] * torch.eye(5)[0]
    network = Prototypes(5, 2, 0.15).eval()
    network.fit(views, targets, np.arange(600), 1)
    coordinates = torch.tensor([-2, -0.5, 0.5, 2])
    probabilities = (
        network(coordinates[:, None, None] * torch.eye(5)[0]) / network.get_temperature()
    ).softmax(1)[:, 1]
    torch.testing.assert_close(probabilities, (2 * coordinates).sigmoid(), atol=0.12, rtol=0)


def test_pca_residual_flags_noise_outside_training_subspace():
    torch.manual_seed(0)
    components = torch.randn(4, 200)
    targets = torch.arange(2).repeat(100)

    def generate_views(noise_std):
        return (
            (torch.randn(200, 4) + 3 * targets[:, None]) @ components + noise_std * torch.randn(200, 200)
        )[:, None]

    ood_options = OODOptions(
        distance_quantile=0.95, distance_margin=1.25, pca_component_count=8, residual_margin=1.15
    )
    network = Prototypes(200, 2, 0.5, ood_options).eval()
    network.fit(generate_views(0.2), targets, np.arange(200), 1)
    known_flags, ood_flags = (
        network.compute_ood_score(views, network.features(views)) > 1
        for views in (generate_views(0.2), generate_views(0.4))
    )
    assert known_flags.float().mean() < 0.1
    assert ood_flags.all()


def test_fit_lda_subspace_solution_matches_full_solution():
    torch.manual_seed(0)
    targets = torch.arange(3).repeat(4)
    views = torch.randn(12, 2, 90) + torch.randn(3, 90)[targets, None]
    subspace_projection, full_projection = (
        _fit_lda(views.repeat(repeat_count, 1, 1), targets.repeat(repeat_count), 3, 0.15)[0]
        for repeat_count in (1, 4)
    )
    torch.testing.assert_close(
        subspace_projection @ subspace_projection.T, full_projection @ full_projection.T, atol=1e-4, rtol=1e-2
    )


def test_out_of_fold_predictions_correct_mislabeled_sample():
    torch.manual_seed(0)
    true_targets = torch.arange(2).repeat(10)
    views = torch.randn(20, 1, 300) + torch.randn(2, 300)[true_targets, None]
    targets = true_targets.clone()
    targets[0] = 1
    network = Prototypes(300, 2, 0.15).eval()
    out_of_fold = network.fit(views, targets, np.arange(20), 1)
    assert network(views[:1]).argmax() == 1
    assert (out_of_fold.logits.argmax(1) == true_targets.numpy()[out_of_fold.indices]).all()
    assert sorted(out_of_fold.indices) == list(range(20))


def test_top2_ratio_raises_ood_score_between_classes():
    network = Prototypes(12, 12, 0.15, OODOptions(uses_top2_ratio=True)).eval()
    network.limits[0] = 1
    samples = torch.eye(12)[0] + torch.tensor([[0.6], [-0.6]]) * torch.eye(12)[1]
    toward_score, away_score = network.compute_ood_score(samples[:, None], samples)
    assert toward_score > 1.2 * away_score

    legacy_state = {
        key: value for key, value in network.state_dict().items() if key not in ("reach", "lead_weight")
    }
    network.load_state_dict(legacy_state)
    torch.testing.assert_close(network.compute_ood_score(samples[:, None], samples), torch.full((2,), 0.6))
