"""Routers that cubinet takes choose as vLLM's own do. It leaves those that it does not know."""

import machine
import on_cpu
import pytest
import reference
import torch
from cubinet._integrations.vllm import loading, router
from cubinet._integrations.vllm.context import forward_context
from harness import WHOLE, decided, loaded
from tiny import checkpoint_of
from vllm import forward_context as contexts

TAKEN = "cubinet: took 1 router layer"


def runner_of(model):
    return model.model.layers[0].mlp.experts


def setting(part, **values):
    """A change to one part of the model's runner."""
    return lambda model: vars(getattr(runner_of(model), part)).update(values)


def choices_in_a_call(runner, x):
    """As vLLM's capture of routed experts sees them, and as the experts get them."""
    captured, given = [], {}
    runner.router.set_capture_fn(captured.append)
    runner.routed_experts.forward_modular = lambda **arguments: given.update(arguments) or x
    runner._forward_impl(x, x, None)
    assert torch.equal(captured[0], given["topk_ids"])
    return given["topk_weights"], given["topk_ids"]


def exact_tokens(gate, count):
    """Each has two values, so that the order of a sum cannot matter."""
    x = torch.eye(count, gate.shape[1], dtype=gate.dtype, device=gate.device)
    return 16 * (x - x.roll(count, 1))


@pytest.mark.parametrize("scoring", ["softmax", "sigmoid"])
@pytest.mark.parametrize("normalize", [False, True])
def test_the_choices_are_those_of_vllms_router(log, scoring, normalize):
    change = setting("router", scoring_func=scoring, renormalize=normalize)
    with loaded(checkpoint_of("bf16"), change=change) as model:
        assert log == ["cubinet: took 1 BF16 expert layer", TAKEN]
        runner, gate = runner_of(model), model.model.layers[0].mlp.gate
        for count in 3, 200:  # the kernels differ
            x = exact_tokens(gate.weight, count)
            with forward_context():
                contexts.get_forward_context().is_padding = torch.arange(count).to(x.device) == 1
                weights, ids = choices_in_a_call(runner, x)
                own_weights, own_ids = runner.router.select_experts(x, gate(x)[0])
            assert torch.equal(ids, own_ids)
            assert torch.allclose(weights[ids >= 0], own_weights[ids >= 0], rtol=1e-4)


def test_the_whole_layer_is_right_and_follows_the_gates_weights():
    checkpoint = checkpoint_of("bf16")
    with loaded(checkpoint) as model, forward_context():
        runner, gate = runner_of(model), model.model.layers[0].mlp.gate
        x = reference.tokens_for(checkpoint, 3)
        exact = reference.experts(checkpoint, WHOLE, x)
        assert on_cpu.distance(runner._forward_impl(x, x, None), exact) < 0.02
        gate.weight = torch.nn.Parameter(-gate.weight, requires_grad=False)
        assert on_cpu.distance(runner._forward_impl(x, x, None), exact) > 0.5
        assert runner.gate is gate


def hook(model):
    runner_of(model).gate.register_forward_hook(lambda *_: None)


def add_bias(model):
    runner_of(model).gate.bias = torch.nn.Parameter(torch.zeros(16, device=machine.DEVICE))


def add_setting(model):
    kind = type(runner_of(model).router)
    members = {"__init__": lambda self, temperature=1: None, "temperature": 2}
    runner_of(model).router.__class__ = type(kind.__name__, (kind,), members)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (hook, "the gate has hooks"),
        (add_bias, "the gate has a bias"),
        (add_setting, "the setting temperature of FusedTopKRouter is unknown"),
        (setting("router", eplb_state=object()), "experts are balanced"),
        (setting("router", scoring_func="sqrtsoftplus"), "the scores are sqrtsoftplus"),
        (lambda model: runner_of(model).gate.float(), "the gate or its logits are not BF16"),
    ],
)
def test_a_router_that_is_not_understood_is_left(log, change, reason):
    assert decided("bf16", change) == "cubinet: took 1 BF16 expert layer"
    assert log[-1] == f"cubinet: took no layer; left 1 router layer ({reason})"


def test_a_router_whose_kernels_the_archive_lacks_is_left(log, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("the archives hold no usable variant of 'moe_route'")

    monkeypatch.setattr(router, "moe_gate", refuse)
    assert decided("bf16") == "cubinet: took 1 BF16 expert layer"
    assert "left 1 router layer" in log[-1] and "'moe_route'" in log[-1]


def test_the_router_of_experts_that_are_left_is_left(log):
    assert [decided("bf16", moe_backend="triton")] == log


def test_on_an_unseen_release_a_router_that_differs_is_left(log, monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "TESTED", ())
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path))
    monkeypatch.setenv("CUBINET_SERVE_COMPARE", "1")
    check = loading.Comparisons.check
    monkeypatch.setattr(
        loading.Comparisons, "check", lambda self, plan: "router" in plan.name and check(self, plan)
    )
    decided("bf16")
    assert log[-1] == TAKEN
    gate = router.moe_gate
    monkeypatch.setattr(router, "moe_gate", lambda x, *rest, **named: gate(x / 2, *rest, **named))
    decided("bf16")
    assert "left 1 router layer (cubinet's result differs from its own by" in log[-1]
