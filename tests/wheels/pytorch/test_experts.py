"""Which of transformers' experts the backend runs, and which it refuses."""

import importlib

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from cubinet.torch import PackedExperts  # noqa: E402
from cubinet.transformers import _settings as backend  # noqa: E402
from cubinet.transformers import _weights  # noqa: E402
from gpt_oss import save_gpt_oss_in_mxfp4  # noqa: E402
from transformers.integrations import finegrained_fp8, mxfp4  # noqa: E402

SIZES = {"hidden_size": 16, "moe_hidden_size": 16, "intermediate_size": 8}
SIZES |= {"moe_intermediate_size": 8, "num_experts_per_tok": 2}
SIZES |= dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts"], 4)


def experts_of(model, name, config=None, **settings):
    module = importlib.import_module(f"transformers.models.{model}.modeling_{model}")
    config = getattr(transformers, config or f"{name}Config")()
    for key, value in (SIZES | settings).items():
        if hasattr(config, key):
            setattr(config, key, value)
    config._experts_implementation = "cubinet"
    experts = getattr(module, f"{name}Experts")(config)
    for parameter in experts.parameters():
        torch.nn.init.normal_(parameter)
    return experts


def choices():
    weights, ids = torch.rand(5, 4).topk(2)
    return torch.randn(5, 16), ids, weights


@pytest.fixture
def qwen():
    return experts_of("qwen3_moe", "Qwen3Moe")


def expanded(matrices, scales):
    if scales is None:
        return matrices
    return matrices.float() * scales.float().repeat_interleave(128, 1).repeat_interleave(128, 2)


@pytest.fixture(autouse=True)
def cpu_moe(cpu_kernels):
    """What the operator is documented to compute."""

    def moe(x, ids, weights, gate_up, down, *given):
        defaults = *[None] * 5, "silu", "stacked", 0
        *scales, up_bias, down_bias, _, activation, gating, limit = (
            *given,
            *defaults[len(given) :],
        )[:8]
        assert gate_up.is_contiguous() and down.is_contiguous()
        gate_up, down = map(expanded, (gate_up, down), scales)
        both = torch.einsum("th,tcnh->tcn", x, gate_up[ids])
        both = both if up_bias is None else both + up_bias[ids]
        gates, ups = both.chunk(2, -1) if gating == "stacked" else (both[..., ::2], both[..., 1::2])
        if limit:
            gates, ups = gates.clamp(max=limit), ups.clamp(-limit, limit)
        alpha, beta = {"silu": (1, 0), "gpt_oss": (1.702, 1)}[activation]
        hidden = gates * torch.sigmoid(alpha * gates) * (ups + beta)
        rows = torch.einsum("tcn,tchn->tch", hidden, down[ids])
        rows = rows if down_bias is None else rows + down_bias[ids]
        return torch.einsum("tch,tc->th", rows, weights)

    cpu_kernels("moe", moe)


def assert_as_eager(experts):
    arguments = choices()
    ours = experts(*arguments)
    assert "cubinet__no_gradient" in ours.grad_fn.name()
    experts.config._experts_implementation = "eager"
    torch.testing.assert_close(ours, experts(*arguments), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "name", "settings"),
    [
        ("qwen3_moe", "Qwen3Moe", {}),
        ("qwen3_moe", "Qwen3Moe", {"hidden_act": "swish"}),
        ("mixtral", "Mixtral", {}),
        ("lfm2_moe", "Lfm2Moe", {}),
        ("gpt_oss", "GptOss", {}),
        ("gpt_oss", "GptOss", {"swiglu_limit": 2.0}),
        ("aria", "Aria", {"config": "AriaTextConfig", "moe_num_experts": 4}),
    ],
)
def test_swiglu_experts_run(model, name, settings):
    assert_as_eager(experts_of(model, name, **settings))


@pytest.mark.parametrize(
    ("experts", "reason"),
    [
        (("muse_spark", "MuseSpark", "MuseSparkTextConfig"), "has_post_expert_norm"),
        (("nemotron_h", "NemotronH"), "gating is not SwiGLU"),
        (("deepseek_v4", "DeepseekV4"), "gating is not SwiGLU"),
        (("gemma4", "Gemma4Text"), "activation is not SiLU"),
    ],
)
def test_other_experts_are_refused(experts, reason):
    with pytest.raises(NotImplementedError, match=f"{experts[1]}Experts: .*{reason}.*grouped_mm"):
        experts_of(*experts)(*choices())


class Doubled(torch.nn.SiLU):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("has_pre_expert_norm", True, r"does not know \(has_pre_expert_norm\)"),
        ("output_scale", 0.0, "output_scale"),
        ("norm", torch.nn.Identity(), r"\(norm\)"),
        ("down_proj_scale", torch.nn.Parameter(torch.ones(4)), "down_proj_scale"),
        ("_apply_gate", lambda both: both, "_apply_gate"),
        ("act_fn", Doubled(), "activation"),
        ("is_concatenated", False, "interleaved"),
    ],
)
def test_a_setting_that_is_not_known_is_refused(qwen, name, value, reason):
    setattr(qwen, name, value)
    with pytest.raises(NotImplementedError, match=reason):
        qwen(*choices())


def test_a_setting_that_transformers_declares_is_refused_unless_at_its_default(qwen, monkeypatch):
    # As if this module had been written before transformers had the setting.
    monkeypatch.setattr(backend, "_KNOWN", backend._KNOWN - {"is_transposed"})
    monkeypatch.setattr(backend, "_DEFAULTS", backend._unknown_defaults())
    assert qwen(*choices()).shape == (5, 16)
    qwen.is_transposed = True
    with pytest.raises(NotImplementedError, match=r"does not know \(is_transposed\)"):
        qwen(*choices())


def test_a_private_setting_counts_if_transformers_reads_it(qwen, monkeypatch):
    qwen._is_expert_parallel = qwen._note_of_another_library = True
    assert qwen(*choices()).shape == (5, 16)
    monkeypatch.setattr(backend, "_KNOWN", backend._KNOWN - {"_is_expert_parallel"})
    with pytest.raises(NotImplementedError, match=r"does not know \(_is_expert_parallel\)"):
        qwen(*choices())


def test_a_setting_that_is_off_is_harmless(qwen):
    qwen.has_pre_expert_norm, qwen.limit = False, None
    assert_as_eager(qwen)


def test_experts_compile_as_one_graph(qwen):
    arguments = choices()
    with torch.no_grad():
        compiled = torch.compile(qwen, fullgraph=True, backend="eager")(*arguments)
    torch.testing.assert_close(compiled, qwen(*arguments))


def test_compiled_experts_are_refused_too(qwen):
    qwen._apply_gate = lambda both: both
    with pytest.raises(RuntimeError, match=r"does not know \(_apply_gate\)"):
        torch.compile(qwen, fullgraph=True, backend="eager")(*choices())


def test_compiled_experts_are_refused_for_a_setting_that_only_their_class_reads(qwen):
    class Scaled(type(qwen)):
        def scaled(self, rows):
            return rows * self.output_scale

    qwen.__class__, qwen.output_scale = Scaled, 2.0
    with pytest.raises(RuntimeError, match=r"does not know \(output_scale\)"):
        torch.compile(qwen, fullgraph=True, backend="eager")(*choices())


def test_a_whole_model_as_it_is_loaded(tmp_path):
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": 32}
    config = transformers.Qwen3MoeConfig(**SIZES, **heads, num_hidden_layers=1)
    eager = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager")
    eager.save_pretrained(tmp_path)
    ours = type(eager).from_pretrained(tmp_path, experts_implementation="cubinet")
    tokens = torch.randint(32, (1, 7))
    logits = ours(tokens).logits
    torch.testing.assert_close(logits, eager(tokens).logits)
    with pytest.raises(RuntimeError, match="cubinet's operators have no autograd"):
        logits.sum().backward()


def test_transposed_experts_keep_their_values_and_are_copied_once():
    experts = experts_of("gpt_oss", "GptOss")
    before = experts.gate_up_proj.clone()
    with torch.no_grad():
        compiled = torch.compile(experts, fullgraph=True, backend="eager")(
            *(arguments := choices())
        )
    torch.testing.assert_close(experts(*arguments), compiled)
    address = experts.gate_up_proj.data_ptr()
    experts(*arguments)
    assert torch.equal(experts.gate_up_proj, before) and experts.gate_up_proj.data_ptr() == address
    assert experts.gate_up_proj.mT.is_contiguous()


def test_gpt_oss_with_another_alpha_is_refused():
    with pytest.raises(NotImplementedError, match="alpha is 1.5"):
        experts_of("gpt_oss", "GptOss", swiglu_alpha=1.5)(*choices())


def fp8_experts(quantization=(), **settings):
    """As transformers makes them for a checkpoint."""
    sizes = SIZES | {"hidden_size": 256, "moe_intermediate_size": 128, "vocab_size": 8}
    config = transformers.Qwen3MoeConfig(**sizes, num_hidden_layers=1, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="cubinet")
    quantization = transformers.FineGrainedFP8Config(**dict(quantization))
    finegrained_fp8.replace_with_fp8_linear(model, quantization_config=quantization)
    experts = model.model.layers[0].mlp.experts.to_empty(device="cpu")
    for name, parameter in experts.named_parameters():
        shape = parameter.shape
        noise = 2.0 ** torch.randint(-6, -3, shape) if "scale" in name else torch.randn(shape) * 9
        parameter.data.copy_(noise)
    return experts


def wide_choices():
    _, ids, weights = choices()
    return torch.randn(5, 256, requires_grad=True), ids, weights


def by_its_own_gate(experts, gate_up, down, x, ids, weights):
    hidden = experts._apply_gate(torch.einsum("th,tcnh->tcn", x, gate_up[ids]))
    return torch.einsum("tcn,tchn,tc->th", hidden, down[ids], weights)


@pytest.mark.parametrize(
    "settings", [{}, {"swiglu_limit": 3.0}, {"swiglu_limit": 7.0, "swiglu_alpha": 1.702}]
)
def test_fp8_experts_run(settings):
    experts, arguments = fp8_experts(**settings), wide_choices()
    gate_up = expanded(experts.gate_up_proj, experts.gate_up_proj_scale_inv)
    down = expanded(experts.down_proj, experts.down_proj_scale_inv)
    expected = by_its_own_gate(experts, gate_up, down, *arguments)
    torch.testing.assert_close(experts(*arguments), expected, rtol=1e-3, atol=0.01)


@pytest.mark.parametrize(
    ("quantization", "settings", "reason"),
    [
        ({"activation_scheme": "static"}, {}, "static scales"),
        ({"weight_block_size": (64, 64)}, {}, "128x128"),
        ({}, {"swiglu_limit": 3.0, "limit_after_act": True}, "limit_after_act"),
        ({}, {"mlp_gate_softcap": 9.0, "mlp_up_softcap": 9.0}, "gate_softcap"),
    ],
)
def test_other_fp8_experts_are_refused(quantization, settings, reason):
    with pytest.raises(NotImplementedError, match=f"FP8Experts: .*{reason}"):
        fp8_experts(quantization, **settings)(*wide_choices())


def from_mxfp4(values, scales):
    """By transformers' own code."""
    blocks = values.view(torch.uint8).reshape(*scales.shape, 16)
    exponents = scales if scales.dtype == torch.uint8 else scales.to(torch.float8_e8m0fnu)
    matrices = mxfp4.convert_moe_packed_tensors(blocks, exponents.view(torch.uint8))
    return matrices.mT.float().contiguous()


@pytest.fixture
def packings(monkeypatch):
    """Packing needs a GPU, so here it expands the matrices. Gives the gating of each call."""
    calls = []

    def pack(values, scales, *, gating):
        calls.append(gating)
        return PackedExperts(from_mxfp4(values, scales), (0,) * 7)

    monkeypatch.setattr(_weights, "pack_mxfp4", pack)
    return calls


@pytest.mark.parametrize("scales", ["ue8m0", "float"])
def test_mxfp4_experts_among_fp8_layers_are_packed_once(packings, scales):
    experts = fp8_experts({"expert_dtype": "fp4", "scale_fmt": scales}, swiglu_limit=10.0)
    gate_up = from_mxfp4(experts.gate_up_proj, experts.gate_up_proj_scale_inv)
    down = from_mxfp4(experts.down_proj, experts.down_proj_scale_inv)
    for arguments in wide_choices(), wide_choices():
        expected = by_its_own_gate(experts, gate_up, down, *arguments)
        torch.testing.assert_close(experts(*arguments), expected, rtol=1e-3, atol=0.01)
    assert packings == ["stacked", "none"] and not list(experts.parameters())


def test_scales_that_are_not_powers_of_two_are_refused_and_nothing_is_lost(packings):
    experts = fp8_experts({"expert_dtype": "fp4", "scale_fmt": "float"})
    experts.down_proj_scale_inv.data[0, 0, 0] = 0.3
    with pytest.raises(ValueError, match="not powers of two"):
        experts(*wide_choices())
    assert len(experts.state_dict()) == 4


def test_gpt_oss_is_loaded_in_mxfp4_and_gives_the_logits_of_its_expansion(tmp_path, packings):
    saved = save_gpt_oss_in_mxfp4(tmp_path, hidden=64)
    load = transformers.AutoModelForCausalLM.from_pretrained
    ours = load(tmp_path, experts_implementation="cubinet", dtype=torch.float32)
    state = ours.state_dict()
    assert state.keys() == saved.keys()
    assert all(torch.equal(state[name], saved[name]) for name in saved)

    expand = transformers.Mxfp4Config(dequantize=True)
    stock = load(tmp_path, experts_implementation="eager", quantization_config=expand).float()
    tokens = torch.randint(32, (1, 7))
    torch.testing.assert_close(ours(tokens).logits, stock(tokens).logits, rtol=1e-3, atol=1e-3)
    assert packings == ["interleaved", "none"]
    with pytest.raises(RuntimeError, match="cannot be saved"):
        ours.save_pretrained(tmp_path / "again")
