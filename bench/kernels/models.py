"""Shapes of other models, with skewed routing. The cost model was not fitted on them."""

from work import Case

_LLAMA_3 = [(6144, 4096), (4096, 14336), (10240, 8192), (8192, 28672)]  # 8B, then 70B
# Experts, top-k, intermediate and hidden.
_EXPERTS = {
    "Mixtral": (8, 2, 14336, 4096),
    "Qwen3-235B": (128, 8, 1536, 4096),
    "gpt-oss": (128, 4, 2880, 2880),
}


def model_cases() -> dict[str, list[Case]]:
    kinds = ("bf16", "fp8")
    cases = {
        "Llama-3": [
            Case(f"gemm_{kind}", 1, m, n, k)
            for kind in kinds
            for n, k in _LLAMA_3
            for m in (4, 200, 3000)
        ]
    }
    for name, (experts, top_k, intermediate, hidden) in _EXPERTS.items():
        cases[name] = [
            Case(f"moe_bf16_top{top_k}", experts, tokens, intermediate, hidden, skew=1)
            for tokens in (7, 300, 5000)
        ] + [
            Case(f"grouped_{kind}", experts, rows, hidden, intermediate, skew=1)
            for kind in kinds
            for rows in (20, 300)
        ]
    return cases
