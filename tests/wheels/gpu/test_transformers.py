"""experts_implementation="cubinet"."""

import inspect

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import cubinet.transformers  # noqa: E402, F401
from gpt_oss import save_gpt_oss_in_mxfp4  # noqa: E402
from operands import assert_near, normal  # noqa: E402
from transformers.integrations import finegrained_fp8, mxfp4  # noqa: E402


def qwen(**settings):
    sizes = {"hidden_size": 256, "moe_intermediate_size": 192, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 512}
    routing = {"num_experts": 16, "num_experts_per_tok": 4, "norm_topk_prob": True}
    config = transformers.Qwen3MoeConfig(**sizes, **heads, **routing, **settings)
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(
            config, dtype=torch.bfloat16, experts_implementation="cubinet"
        )
    return model.eval(), torch.randint(512, (2, 45), device="cuda")


def test_qwen3_moe_gives_the_stock_logits():
    # With one layer, both runs route alike. Large weights make the experts dominate the logits.
    model, tokens = qwen(initializer_range=0.1)
    ours = model(tokens).logits
    model.set_experts_implementation("eager")
    stock = model(tokens).logits
    assert_near(ours, stock, 0.02)
    model.model.layers[0].mlp.experts.down_proj.zero_()
    with pytest.raises(AssertionError):
        assert_near(model(tokens).logits, stock, 0.2)


def test_lfm2_moes_experts_give_the_stock_result():
    from transformers.models.lfm2_moe.modeling_lfm2_moe import Lfm2MoeExperts

    config = transformers.Lfm2MoeConfig(hidden_size=256, moe_intermediate_size=192, num_experts=8)
    experts = Lfm2MoeExperts(config).to("cuda", torch.bfloat16)
    for parameter in experts.parameters():
        parameter.normal_(std=0.1)
    x, (weights, ids) = normal(45, 256), torch.rand(45, 8, device="cuda").bfloat16().topk(2)
    config._experts_implementation = "cubinet"
    ours = experts(x, ids, weights)
    config._experts_implementation = "eager"
    assert_near(ours, experts(x, ids, weights), 0.02)


@pytest.mark.parametrize("expanded", [False, True])
def test_gpt_oss_gives_the_stock_logits(tmp_path, expanded):
    save_gpt_oss_in_mxfp4(tmp_path, hidden=192)

    def load(experts, expanded):
        options = {"quantization_config": transformers.Mxfp4Config(dequantize=True)}
        return transformers.AutoModelForCausalLM.from_pretrained(
            tmp_path,
            dtype=torch.bfloat16,
            experts_implementation=experts,
            **options if expanded else {},
        ).cuda()

    ours, tokens = load("cubinet", expanded), torch.randint(32, (2, 45), device="cuda")
    assert_near(ours(tokens).logits, load("eager", True)(tokens).logits, 0.02)
    assert hasattr(ours.model.layers[0].mlp.experts, "down_proj") == expanded


@pytest.mark.parametrize(("kind", "bound"), [("fp8", 0.08), ("fp4", 0.02)])
def test_quantised_experts_give_the_result_of_their_expansion(kind, bound):
    sizes = {"hidden_size": 256, "moe_intermediate_size": 128, "num_experts": 8}
    config = transformers.Qwen3MoeConfig(**sizes, swiglu_limit=3.0, expert_dtype=kind)
    config._experts_implementation = "cubinet"
    # Later releases take the type as an argument, and no longer from the configuration.
    takes = inspect.signature(finegrained_fp8.FP8Experts).parameters.keys()
    options = {"expert_dtype": kind} if "expert_dtype" in takes else {}
    experts = finegrained_fp8.FP8Experts(config, (128, 128), scale_fmt="ue8m0", **options).cuda()

    def fill_and_expand(name):
        values, scales = getattr(experts, name).data, getattr(experts, f"{name}_scale_inv").data
        exponents = scales.view(torch.uint8).random_(121, 124)
        if kind == "fp4":
            blocks = values.view(torch.uint8).random_().unflatten(2, (-1, 16))
            return mxfp4.convert_moe_packed_tensors(blocks, exponents).mT.float()
        values.copy_(normal(*values.shape) * 4)
        return values.float() * scales.float().repeat_interleave(128, 1).repeat_interleave(128, 2)

    gate_up, down = map(fill_and_expand, ["gate_up_proj", "down_proj"])
    x, (weights, ids) = normal(45, 256), torch.rand(45, 8, device="cuda").topk(2)
    hidden = experts._apply_gate(torch.einsum("th,tcnh->tcn", x.float(), gate_up[ids]))
    expected = torch.einsum("tcn,tchn,tc->th", hidden, down[ids], weights)
    backend = finegrained_fp8.ALL_FP8_EXPERTS_FUNCTIONS["cubinet"]
    assert_near(backend(experts, x, ids, weights), expected, bound)
