import pytest
import torch
from papers.toy.paper import PAPER

from common.errors import UserError
from common.training import device
from common.training.device import Hardware, select_hardware


def select_with_overrides(parameter_count, **overrides):
    return select_hardware(PAPER.config().trainer.changed(overrides), parameter_count)


@pytest.mark.parametrize(
    ("has_gpu", "has_bf16", "parameter_count", "expected"),
    [
        (True, True, 10, Hardware("cuda", "bf16")),
        (True, False, 10, Hardware("cuda", "fp16")),
        (False, True, 10**7, Hardware("cpu", "bf16")),
        (False, True, 10**4, Hardware("cpu", "fp32")),
        (False, False, 10**7, Hardware("cpu", "fp32")),
    ],
)
def test_precision_follows_the_hardware_unless_overridden(
    monkeypatch, has_gpu, has_bf16, parameter_count, expected
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(has_gpu))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bf16)
    monkeypatch.setattr(device, "get_cuda_error", lambda: "")
    monkeypatch.setattr(device, "has_cpu_bf16", lambda: has_bf16)
    assert select_with_overrides(parameter_count) == expected
    assert select_with_overrides(parameter_count, precision="fp32").precision == "fp32"


def test_fp16_scales_the_loss():
    assert Hardware("cpu", "fp16").create_precision_plugin().scaler.is_enabled()


def test_sgd_momentum_is_valid_after_scaler_skips_first_step():
    module = PAPER.load_module_type()(PAPER.config().changed({"optimizer.name": "sgd"}), ["position"])
    weights = torch.nn.Parameter(torch.ones(1000))
    scaler = torch.amp.GradScaler("cpu")
    optimizer = module.create_optimizer([weights])
    for gradient in (torch.inf, 1.0):
        optimizer.zero_grad()
        scaler.scale((weights * gradient).sum()).backward()
        torch.full((1000,), 9e9)  # An uninitialized momentum buffer would reuse this freed memory.
        scaler.step(optimizer)
        scaler.update()
    torch.testing.assert_close(weights.detach(), torch.full((1000,), 0.99))


def test_select_hardware_rejects_missing_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(UserError, match="0 found"):
        select_with_overrides(10, accelerator="cuda")


@pytest.mark.parametrize(
    ("is_driver_usable", "expected_message"), [(False, "driver cannot run CUDA 13"), (True, "GTX is too old")]
)
def test_select_hardware_reports_why_gpu_is_unusable(monkeypatch, capsys, is_driver_usable, expected_message):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    return_values = {
        "device_count": 1,
        "is_available": is_driver_usable,
        "get_device_name": "GTX",
        "get_device_capability": (6, 1),
        "get_arch_list": ["sm_75", "sm_90a"],
    }
    for name, value in return_values.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    with pytest.raises(UserError, match=expected_message):
        select_with_overrides(10, accelerator="cuda")
    assert select_with_overrides(10).accelerator == "cpu"
    assert expected_message in capsys.readouterr().err
