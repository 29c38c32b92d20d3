/* GEMM and MoE operators. See docs/reference/operators.md.
 *
 * They only enqueue kernels, and can be captured in a graph. None allocates or synchronises, except
 * that on Blackwell the first call with a queue checks the tuned kernels:
 * see docs/concepts/blackwell.md.
 * As in cubinet.h, zero-initialise each struct and set its `size`. Data pointers are on the device.
 * Strides count elements, and 0 means packed.
 */
#ifndef CUBINET_OPS_H
#define CUBINET_OPS_H

#include <cubinet.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cubinet_ops cubinet_ops;

/* Opens the operators' archives as cubinet_open does, with this library's own name and lock.
 * Unless `required` says otherwise, each operator needs only its own kernels, when it is called. */
CUBINET_API cubinet_status cubinet_ops_open(const cubinet_options* options, cubinet_ops** ops);
CUBINET_API void cubinet_ops_close(cubinet_ops* ops);

/* The set, for cubinet_start, cubinet_preload and cubinet_get_profile. It belongs to `ops`. */
CUBINET_API cubinet_set* cubinet_ops_set(cubinet_ops* ops);

typedef enum cubinet_type {
  CUBINET_DEFAULT_TYPE = 0, /* the first that the field lists */
  CUBINET_BF16 = 1,
  CUBINET_FP16 = 2,
  CUBINET_FP8 = 3, /* E4M3 */
  CUBINET_FP32 = 4,
  CUBINET_INT32 = 5,
  CUBINET_INT64 = 6,
  CUBINET_MXFP4 = 7,  /* E2M1, with a UE8M0 scale for each 32 */
  CUBINET_INT4 = 8,   /* with a scale, and perhaps a zero point, for each group */
  CUBINET_UE8M0 = 9,  /* a scale of one byte, e, that stands for 2^(e - 127) */
  CUBINET_NVFP4 = 10, /* E2M1, with an E4M3 scale for each 16 and an FP32 one for each matrix */
  CUBINET_MXFP8 = 11  /* E4M3, with a UE8M0 scale for each 32 */
} cubinet_type;

/* Which elements of an FP8 matrix share a scale. */
typedef enum cubinet_scaling {
  CUBINET_PER_BLOCK = 0, /* 1x128 of activations, and 128x128 of weights */
  CUBINET_PER_ROW = 1,   /* a token of activations, and an output channel of weights */
  CUBINET_PER_TENSOR = 2,
  CUBINET_PER_PROJECTION = 3 /* only for cubinet_moe: each of an expert's gate, up and down */
} cubinet_scaling;

enum {
  CUBINET_NO_OVERLAP = 1, /* no programmatic dependent launch */
  CUBINET_PORTABLE = 2    /* only the portable kernels; also a variable of the environment */
};

/* Where and how an operator runs. */
typedef struct cubinet_queue {
  size_t size;
  void* stream; /* default: the calling code's default stream */
  int32_t device;
  int32_t max_sms; /* no kernel takes more SMs than this; default: all */
  uint32_t flags;
} cubinet_queue;

/* ---- GEMM: D = A * B^T + bias ---- */

typedef enum cubinet_layout {
  CUBINET_DENSE = 0,
  CUBINET_OFFSETS = 1,  /* index[groups]: the row at which each group ends */
  CUBINET_SEGMENTS = 2, /* index[m]: each row's group, or -1; one group per 128 rows */
  CUBINET_MASKED = 3    /* index[groups]: the rows in use; A and D are [groups, m, ...] */
} cubinet_layout;

typedef enum cubinet_epilogue {
  CUBINET_NO_EPILOGUE = 0,
  CUBINET_SWIGLU = 1, /* grouped 16-bit: B holds gates, then ups; D has n / 2 columns */
  CUBINET_DGLU = 2    /* grouped FP8: D has 2n columns, the gradients of gates, then of ups */
} cubinet_epilogue;

typedef struct cubinet_gemm_args {
  size_t size;
  cubinet_type type; /* of A and B: BF16, FP16 or FP8. D and bias are the same, or BF16 for FP8 */
  cubinet_layout layout;
  cubinet_epilogue epilogue;
  int32_t plan; /* a rank among the plans; default: the best */
  int64_t m, n, k;

  const void* a; /* [m, k] */
  int64_t a_stride;
  const void* b; /* [groups, n, k] */
  int64_t b_stride, b_group_stride;
  void* d; /* [m, n] */
  int64_t d_stride;
  const void* bias; /* [groups, n], or NULL */

  const float* a_scale; /* FP8: [m, ceil(k / 128)]; masked: one such per group */
  int64_t a_scale_row_stride, a_scale_block_stride, a_scale_group_stride;
  const float* b_scale; /* FP8: [groups, ceil(n / 128), ceil(k / 128)] */

  int64_t groups;
  const int32_t* index;
  int64_t expected_rows; /* per group; it only steers the choice of plan */

  const void* saved; /* dGLU: BF16 [m, 2n], the forward pass's gates, then its ups */
  int64_t saved_stride;

  void* workspace; /* Blackwell's grouped kernels need one; without it, the portable ones run */
  size_t workspace_size;

  /* FP8 with other scales than FP32 blocks. Per row, a_scale is [m] and b_scale [groups, n]; per
   * tensor, they are [1] and [groups]. B's scales per row must be FP32 and contiguous. */
  cubinet_scaling a_scaling, b_scaling;
  cubinet_type a_scale_type, b_scale_type; /* FP32 or UE8M0 */
  int64_t b_scale_row_stride, b_scale_block_stride, b_scale_group_stride;

  cubinet_type d_type; /* default: as under `type`; or FP32 */
  int32_t accumulate;  /* add the product to what D holds, which must be FP32 */

  /* Offsets: a group starts where the one before it ends, rounded up to this power of 2. */
  int64_t group_alignment;

  /* Default: `type`. A dense FP8 GEMM also takes BF16 with no scales, and then needs a workspace.
   * It quantises such an A, or multiplies a few rows as they are. */
  cubinet_type a_type;

  /* Dense: K may be split through the workspace, with which Hopper runs some shapes faster. */
  int32_t split_in_workspace;
} cubinet_gemm_args;

/* The bytes of workspace that this GEMM can use, often 0. It follows no pointer. */
CUBINET_API cubinet_status cubinet_gemm_workspace(cubinet_ops* ops, const cubinet_queue* queue,
                                                  const cubinet_gemm_args* args, size_t* bytes);

CUBINET_API cubinet_status cubinet_gemm(cubinet_ops* ops, const cubinet_queue* queue,
                                        const cubinet_gemm_args* args);

typedef struct cubinet_plan {
  size_t size;
  int32_t count; /* of the plans for this problem */
  int32_t blocks;
  int32_t split;  /* blocks that divide one tile's K */
  int32_t paired; /* whether pairs of blocks share their loads */
  cubinet_kernel* kernel;
  int32_t swapped;       /* whether the kernel's `rows` count along n, and its `columns` along m */
  int32_t rows, columns; /* the part of the kernel's tile that is used */
  int32_t helped_parts;  /* of K, that other blocks compute for each tile of the last wave */
} cubinet_plan;

/* Describes the plan of rank args->plan. It follows no data pointer. */
CUBINET_API cubinet_status cubinet_gemm_plan(cubinet_ops* ops, const cubinet_queue* queue,
                                             const cubinet_gemm_args* args, cubinet_plan* plan);

/* ---- FP8 quantisation, with one scale per 128 columns ---- */

typedef struct cubinet_quantize_args {
  size_t size;
  cubinet_type type; /* of x: BF16 or FP16 */
  int32_t swiglu;    /* x has twice the columns, gates then ups, and their SwiGLU is quantised */
  int64_t rows, columns;
  const void* x;
  int64_t x_stride;
  void* out; /* [rows, columns] */
  int64_t out_stride;
  float* scale; /* [rows, ceil(columns / 128)] */
  int64_t scale_row_stride, scale_block_stride;
} cubinet_quantize_args;

CUBINET_API cubinet_status cubinet_quantize_fp8(cubinet_ops* ops, const cubinet_queue* queue,
                                                const cubinet_quantize_args* args);

/* ---- MoE ---- */

typedef enum cubinet_scoring { CUBINET_SOFTMAX = 0, CUBINET_SIGMOID = 1 } cubinet_scoring;

typedef struct cubinet_route_args {
  size_t size;
  cubinet_type type; /* of logits: FP32, BF16 or FP16 */
  cubinet_scoring scoring;
  int64_t tokens, experts, top_k;
  const void* logits; /* [tokens, experts] */
  int64_t logits_stride;
  const float* bias;          /* [experts], or NULL; it steers the choice, not the weights */
  int64_t groups, top_groups; /* choose only within the best groups of experts */
  int32_t normalize;          /* make each token's weights sum to 1 */
  float scale;                /* then multiply them by this; default: 1 */
  int32_t* ids;               /* [tokens, top_k], best first */
  float* weights;             /* [tokens, top_k] */

  /* [tokens], or NULL. Where it is not 0, a token gets ids of -1 and weights of 0. */
  const uint8_t* padding;

  /* In place of `logits`: they are x * gate^T. These three arrays and `type` are BF16. */
  int64_t hidden;
  const void* x; /* [tokens, hidden] */
  int64_t x_stride;
  const void* gate; /* [experts, hidden] */
  void* scratch;    /* [tokens, experts], which the call may overwrite */
} cubinet_route_args;

CUBINET_API cubinet_status cubinet_moe_route(cubinet_ops* ops, const cubinet_queue* queue,
                                             const cubinet_route_args* args);

/* Copies each token once per choice, into rows sorted by expert, for CUBINET_OFFSETS. */
typedef struct cubinet_permute_args {
  size_t size;
  cubinet_type type;     /* of x: BF16 or FP16 */
  cubinet_type ids_type; /* INT32 or INT64 */
  int64_t tokens, hidden, experts, top_k;
  const void* x; /* [tokens, hidden] */
  int64_t x_stride;
  const void* ids; /* [tokens, top_k]; one outside [0, experts) gets no row */
  void* rows;      /* [tokens * top_k, hidden] */
  float* scale;    /* NULL, or [tokens * top_k, ceil(hidden / 128)] to make `rows` FP8 */
  int64_t scale_row_stride, scale_block_stride;
  int32_t* offsets;   /* [experts] */
  int32_t* positions; /* [tokens, top_k]: each choice's row, or -1 */
} cubinet_permute_args;

CUBINET_API cubinet_status cubinet_moe_permute(cubinet_ops* ops, const cubinet_queue* queue,
                                               const cubinet_permute_args* args);

/* out[t] = the sum of weights[t, i] * rows[positions[t, i]], over the positions that are not -1. */
typedef struct cubinet_combine_args {
  size_t size;
  cubinet_type type;         /* of rows and out: BF16 or FP16 */
  cubinet_type weights_type; /* FP32, BF16 or FP16 */
  int64_t tokens, hidden, top_k;
  const void* rows;
  int64_t rows_stride;
  const int32_t* positions;
  const void* weights;
  void* out; /* [tokens, hidden] */
  int64_t out_stride;
  int64_t row_count; /* if given, a position from here on reads nothing, and makes its token NaN */
} cubinet_combine_args;

CUBINET_API cubinet_status cubinet_moe_combine(cubinet_ops* ops, const cubinet_queue* queue,
                                               const cubinet_combine_args* args);

/* How the rows of an expert's first matrix pair up. */
typedef enum cubinet_gating {
  CUBINET_STACKED = 0,     /* all gates, then all ups */
  CUBINET_INTERLEAVED = 1, /* each gate, then its up */
  CUBINET_UNGATED = 2      /* there are no ups, and so half as many rows */
} cubinet_gating;

typedef enum cubinet_activation {
  CUBINET_SILU = 0,
  CUBINET_GELU = 1,
  CUBINET_GELU_TANH = 2,
  CUBINET_RELU2 = 3,   /* max(gate, 0)^2 */
  CUBINET_GPT_OSS = 4, /* gate * sigmoid(1.702 * gate) * (up + 1) */
  CUBINET_SITU = 5     /* Kimi K3's: situ_beta * tanh(gate / situ_beta) * sigmoid(gate) * up */
} cubinet_activation;

/* How a checkpoint stores matrices of n rows and k columns. */
typedef enum cubinet_checkpoint {
  CUBINET_ROW_MAJOR = 0, /* MXFP4, MXFP8, and compressed-tensors' INT4 */
  CUBINET_GPTQ = 1,      /* its zero points are stored less one */
  CUBINET_GPTQ_V2 = 2,
  CUBINET_AWQ = 3,
  CUBINET_NVFP4_MODELOPT = 4,          /* row-major, and the global scales multiply */
  CUBINET_NVFP4_COMPRESSED_TENSORS = 5 /* row-major, and they divide */
} cubinet_checkpoint;

/* Repacks experts, once, into the order in which cubinet_moe reads them. For the same arguments,
 * that order is the same in every release and on every GPU. */
typedef struct cubinet_pack_args {
  size_t size;
  cubinet_type type;      /* MXFP4, INT4, NVFP4 or MXFP8 */
  cubinet_type rows_type; /* that they will multiply: BF16 or FP8; or FP16 for INT4 and NVFP4 */
  cubinet_checkpoint checkpoint;
  cubinet_gating gating; /* CUBINET_UNGATED for `down` */
  int64_t experts, n, k;
  int64_t group_size; /* INT4: a multiple of 128, or k; with 16-bit rows also 32 or 64 */
  const void* values;
  const void* scales;      /* INT4's are FP16 if the rows are, and otherwise BF16 */
  const void* zero_points; /* INT4 with 16-bit rows: NULL means that each is 8 */
  void* packed;            /* the experts follow each other, and take equal shares */
  size_t packed_size;
  const float* global_scales; /* NVFP4: [experts, 2] for gates and ups, or [experts] if ungated */
} cubinet_pack_args;

/* Needs no array, except that `zero_points` is compared with NULL. */
CUBINET_API cubinet_status cubinet_moe_packed_size(const cubinet_pack_args* args, size_t* bytes);
CUBINET_API cubinet_status cubinet_moe_pack(cubinet_ops* ops, const cubinet_queue* queue,
                                            const cubinet_pack_args* args);

/* A whole layer of experts. */
typedef struct cubinet_moe_args {
  size_t size;
  /* Of the experts: BF16, FP16, FP8, or a type that is packed. x, out and the biases are FP16 if
   * `type` or `rows_type` is, and otherwise BF16. */
  cubinet_type type;
  cubinet_type ids_type;
  cubinet_type weights_type;
  int64_t tokens, hidden, intermediate, experts, top_k;
  const void* x; /* [tokens, hidden] */
  int64_t x_stride;

  /* Either the choices, as for permute and combine, or the routing that makes them first. */
  const void* ids;
  const void* weights;
  const cubinet_route_args* route;

  /* Experts that come from cubinet_moe_pack hold their own scales. */
  const void* gate_up;        /* [experts, 2 * intermediate, hidden] */
  const void* down;           /* [experts, hidden, intermediate] */
  const float* gate_up_scale; /* FP8: see `scaling` */
  const float* down_scale;
  void* out; /* [tokens, hidden]; it may be x */
  int64_t out_stride;
  void* workspace;
  size_t workspace_size;

  cubinet_gating gating;
  cubinet_activation activation;
  float limit; /* first, gates are kept below it and ups within +-limit; default: none */

  /* FP8: the scales are [experts, blocks, blocks], [experts, n] or [experts]. Per projection,
   * those of gates and ups are [experts, 2]. */
  cubinet_scaling scaling;
  cubinet_type scale_type; /* FP32 or UE8M0 */

  /* As both matrices were packed. */
  cubinet_type rows_type;
  int32_t group_size;  /* 128 stands for any but 32 and 64 */
  int32_t zero_points; /* whether they had any */

  const void* gate_up_bias; /* [experts, 2 * intermediate], or NULL */
  const void* down_bias;    /* [experts, hidden], or NULL */

  /* NULL, or [mapped_experts]: for each id, its index among this GPU's `experts`, or -1. */
  const int32_t* expert_map;
  int64_t mapped_experts;

  int32_t block_size;     /* FP8: the side of the blocks: 128, 64 or 32 */
  float situ_beta;        /* only for CUBINET_SITU, which needs it */
  float situ_linear_beta; /* if given, SiTU caps the ups with it, as it does the gates */

  /* Tokens may be quantised already. The scales are [tokens, ceil(hidden / 128)], [tokens] or [1].
   */
  cubinet_type x_type; /* default: as under `type`; or FP8 */
  const void* x_scale;
  cubinet_scaling x_scaling;
  cubinet_type x_scale_type; /* FP32 or UE8M0 */
  int64_t x_scale_row_stride, x_scale_block_stride;
} cubinet_moe_args;

/* Succeeds if the expert kernels take such a layer, with or without biases and a map, and if its
 * matrices can be packed. Otherwise the error names the rule that it breaks. It needs no
 * array and no GPU. `group_size` is the checkpoint's, or -1 for one scale in each row. */
CUBINET_API cubinet_status cubinet_moe_supported(const cubinet_moe_args* args);
/* Needs no array. */
CUBINET_API cubinet_status cubinet_moe_workspace(const cubinet_moe_args* args, size_t* bytes);
CUBINET_API cubinet_status cubinet_moe(cubinet_ops* ops, const cubinet_queue* queue,
                                       const cubinet_moe_args* args);

/* To code that is compiled with this macro, as by nvcc's --default-stream per-thread, stream 0 is
 * the thread's own. The library cannot see the macro, so these wrappers name that stream for it. */
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define CUBINET_PER_THREAD(function, args_type)                                                    \
  static inline cubinet_status function##_per_thread(cubinet_ops* ops, const cubinet_queue* queue, \
                                                     const args_type* args) {                      \
    cubinet_queue named;                                                                           \
    if (!queue || queue->size != sizeof named || queue->stream) return function(ops, queue, args); \
    named = *queue;                                                                                \
    named.stream = (void*)2; /* CU_STREAM_PER_THREAD */                                            \
    return function(ops, &named, args);                                                            \
  }
CUBINET_PER_THREAD(cubinet_gemm, cubinet_gemm_args)
CUBINET_PER_THREAD(cubinet_quantize_fp8, cubinet_quantize_args)
CUBINET_PER_THREAD(cubinet_moe_route, cubinet_route_args)
CUBINET_PER_THREAD(cubinet_moe_permute, cubinet_permute_args)
CUBINET_PER_THREAD(cubinet_moe_combine, cubinet_combine_args)
CUBINET_PER_THREAD(cubinet_moe_pack, cubinet_pack_args)
CUBINET_PER_THREAD(cubinet_moe, cubinet_moe_args)
#undef CUBINET_PER_THREAD
#define cubinet_gemm cubinet_gemm_per_thread
#define cubinet_quantize_fp8 cubinet_quantize_fp8_per_thread
#define cubinet_moe_route cubinet_moe_route_per_thread
#define cubinet_moe_permute cubinet_moe_permute_per_thread
#define cubinet_moe_combine cubinet_moe_combine_per_thread
#define cubinet_moe_pack cubinet_moe_pack_per_thread
#define cubinet_moe cubinet_moe_per_thread
#endif

#ifdef __cplusplus
}
#endif

#endif
