"""vLLM with names removed or added, as in a later release. The model must load all the same."""

import inspect
import sys

import pytest
from harness import decided, experts_of
from later import with_field
from vllm import envs, plugins
from vllm.model_executor.layers.fused_moe import modular_kernel
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.model_loader import base_loader

BOTH = "cubinet: took 2 FP8 linear layers and 1 FP8 expert layer"
LINEAR = "cubinet: took 2 FP8 linear layers; left 1 FP8 expert layer ("
EXPERTS = "cubinet: took 1 FP8 expert layer; left 2 FP8 linear layers ("
NEITHER = "cubinet: took no layer; left 2 FP8 linear layers ("


def methods_of_linear_layers(model):
    attention = model.model.layers[0].self_attn
    return attention.qkv_proj.quant_method, attention.o_proj.quant_method


@pytest.mark.parametrize(
    "path",
    [
        "activation",
        "swiglu_limit",
        "apply_router_weight_on_input",
        "w2_weight_scale_inv",
        "moe_config.moe_parallel_config.sp_size",
        "quant_method.moe_kernel",
    ],
)
def test_experts_that_lack_an_attribute_stay_untouched(path):
    *parents, name = path.split(".")
    methods = []

    def change(model):
        owner = experts_of(model)
        methods.append((owner.quant_method, type(owner.quant_method)))
        for parent in parents:
            owner = getattr(owner, parent)
        delattr(owner, name)

    line = decided("fp8", change)
    assert line.startswith(LINEAR) and name in line
    assert type(methods[0][0]) is methods[0][1]


def test_linear_layers_whose_kernel_has_another_name_stay():
    def change(model):
        for method in methods_of_linear_layers(model):
            method.kernel = vars(method).pop("fp8_linear")

    line = decided("fp8", change)
    assert line.startswith(EXPERTS) and "fp8_linear" in line


def test_a_class_that_is_gone_leaves_only_the_layers_that_need_it(monkeypatch):
    def change(model):
        import cubinet._integrations.vllm as package

        monkeypatch.delattr(package, "modular", raising=False)
        monkeypatch.delitem(sys.modules, f"{package.__name__}.modular", raising=False)
        monkeypatch.delattr(modular_kernel, "FusedMoEExpertsModular")

    line = decided("fp8", change)
    assert line.startswith(LINEAR) and "FusedMoEExpertsModular" in line


def test_without_the_function_to_hook_vllm_goes_on(monkeypatch, log):
    monkeypatch.delattr(base_loader, "process_weights_after_loading")
    plugins.load_general_plugins()
    assert "took no layer" in log[0] and "process_weights_after_loading" in log[0]


def test_if_the_compile_cache_ignored_the_decisions_no_layer_is_taken(monkeypatch):
    line = decided("fp8", lambda model: monkeypatch.setattr(envs, "compile_factors", dict))
    assert line.startswith(NEITHER + "the compile cache would ignore cubinet)")


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("place", ["experts", "parallelism", "constructor", "linear"])
def test_a_new_setting_leaves_its_layers_unless_it_is_at_its_default(monkeypatch, place, value):
    def change(model):
        layer = experts_of(model)
        if place == "experts":
            layer.moe_config = with_field(layer.moe_config, value)
        elif place == "parallelism":
            moe = layer.moe_config
            moe.moe_parallel_config = with_field(moe.moe_parallel_config, value)
        elif place == "constructor":
            now = inspect.signature(RoutedExperts.__init__)
            added = inspect.Parameter("novelty", inspect.Parameter.KEYWORD_ONLY, default=0)
            later = now.replace(parameters=[*now.parameters.values(), added])
            monkeypatch.setattr(RoutedExperts.__init__, "__signature__", later, raising=False)
            layer.novelty = value
        else:
            for method in methods_of_linear_layers(model):
                method.fp8_linear.config = with_field(method.fp8_linear.config, value)

    left = (EXPERTS if place == "linear" else LINEAR) + "the setting novelty of "
    assert decided("fp8", change).startswith(left if value else BOTH)


def test_a_new_argument_leaves_the_layer():
    def change(model):
        experts_of(model).quant_method.apply = lambda layer, x, novelty=None: x

    assert decided("fp8", change).startswith(LINEAR + "the argument novelty of ")


def test_a_new_parameter_leaves_the_layer():
    def change(model):
        layer = experts_of(model)
        layer.w2_rotation = layer.w2_weight_scale_inv

    assert decided("fp8", change) == LINEAR + "the parameter w2_rotation is unknown)"


def test_weights_in_a_new_layout_leave_the_layer():
    def change(model):
        weight = experts_of(model).w2_weight
        weight.data = weight.data.mT

    assert decided("fp8", change).startswith(LINEAR + "w2_weight has an unknown layout")


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("vllm.models.novel.nvidia.model", NEITHER + "the model's package, novel, is unknown)"),
        ("my_plug_in.model", NEITHER + "the model's package, my_plug_in.model, is unknown)"),
        ("vllm.models.zaya.nvidia.model", NEITHER + "the model has kernels of its own"),
        ("vllm.models.deepseek_v41.nvidia.model", EXPERTS + "the model has kernels of its own"),
    ],
)
def test_the_models_package_decides_which_layers_may_be_taken(module, line):
    def change(model):
        model.__class__ = type("Model", (type(model),), {"__module__": module})

    assert decided("fp8", change).startswith(line)
