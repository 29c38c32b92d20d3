"""The GEMMs of real models. The cost model was not fitted on them."""

from work import Case

# N and K.
_DEEPSEEK_V3 = [
    (2112, 7168),
    (24576, 1536),
    (32768, 512),
    (7168, 16384),
    (4096, 7168),
    (7168, 2048),
]
_LLAMA_3 = [(6144, 4096), (4096, 14336), (10240, 8192), (8192, 28672)]  # 8B, then 70B
# Experts, N and K. The first are DeepSeek-V3's and Qwen3-30B-A3B's, and the others Mixtral's,
# Qwen3-235B's and gpt-oss's.
_EVEN = [(32, 4096, 7168), (32, 7168, 2048), (128, 1536, 2048), (128, 2048, 768)]
_SKEWED = [(8, 4096, 14336), (128, 4096, 1536), (128, 2880, 2880)]


def model_cases() -> dict[str, list[Case]]:
    def dense(sizes: list[tuple[int, int]], *rows: int) -> list[Case]:
        ops = "gemm_bf16", "gemm_fp8"
        return [Case(op, 1, m, n, k) for op in ops for n, k in sizes for m in rows]

    grouped = "grouped_bf16", "grouped_fp8"
    even = {"grouped_bf16": 512, "grouped_fp8": 512, "masked_fp8": 16}
    return {
        "DeepSeek-V3": dense(_DEEPSEEK_V3, 16, 64, 128, 1024, 4096),
        "Llama-3": dense(_LLAMA_3, 4, 200, 3000),
        "even groups": [Case(op, g, m, n, k) for op, m in even.items() for g, n, k in _EVEN],
        "skewed groups": [
            Case(op, g, m, n, k, skew=1) for op in grouped for g, n, k in _SKEWED for m in (20, 300)
        ],
    }
