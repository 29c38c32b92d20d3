/* Loads precompiled CUDA kernels from cubinet archives. See docs/reference/c-api.md.
 *
 * Every function may be called from any thread. Zero-initialise each struct and set its `size` to
 * sizeof the struct: later releases append fields, and zero always means the default.
 */
#ifndef CUBINET_H
#define CUBINET_H

#include <stddef.h>
#include <stdint.h>

#define CUBINET_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum cubinet_status {
  CUBINET_OK = 0,
  CUBINET_INVALID_ARGUMENT = 1, /* also a malformed lock or key, or an ambiguous request */
  CUBINET_IO = 2,               /* an unreadable archive; cubinet_open skips those */
  CUBINET_DAMAGED = 3,          /* and damaged ones, and later messages name them */
  CUBINET_UNKNOWN_FORMAT = 4,   /* a lock from a later release */
  CUBINET_NO_DRIVER = 5, /* no libcuda.so.1, the toolkit's stub, or one that lacks a function */
  CUBINET_NO_DEVICE = 6, /* the driver sees no device, or not this one */
  CUBINET_NO_KERNEL = 7, /* no usable artifact; the message has each candidate's reason */
  CUBINET_FALLBACK = 8,  /* a warning that CUBINET_STRICT turned into an error */
  CUBINET_DRIVER = 9,    /* the driver failed, as when it is out of memory */
  CUBINET_FAILED = 10    /* anything else */
} cubinet_status;

/* What went wrong in this thread's last failed call, why, and what to do. */
CUBINET_API const char* cubinet_last_error(void);

/* Replaces that message, for libraries built on this one. */
CUBINET_API void cubinet_set_last_error(const char* message);

/* ---- Kernel sets ---- */

/* The archives that share one name, and the kernels that each device has loaded from them. */
typedef struct cubinet_set cubinet_set;

enum {
  CUBINET_STRICT = 1,     /* turns warnings into errors */
  CUBINET_ALLOW_DEBUG = 2 /* accepts debug builds */
};

typedef struct cubinet_image {
  const void* data; /* a whole archive; must outlive the set */
  size_t size;
} cubinet_image;

/* Strings and booleans must match exactly. Any spelling of a number finds it: integers of up to 64
 * bits compare exactly, and others as doubles. If a matrix has both 1 and 1.0, use its spelling. */
typedef struct cubinet_param {
  const char* name; /* "axis" or "axis.field" */
  const char* value;
} cubinet_param;

/* Gets the arguments of a cubinet_find that no archive can serve. It returns the path of an archive
 * that can, or NULL. The file is opened before that cubinet_find returns, and may then be removed.
 * It must pass the set's lock and keys, and the handler is not asked for that variant again. A set
 * with a handler needs no archive; cubinet_list and cubinet_preload cover only the set's own.
 * Several threads may be in it at once. */
typedef const char* (*cubinet_miss_handler)(void* user, int device, const char* name,
                                            const char* implementation, const cubinet_param* params,
                                            size_t param_count);

/* Archives are searched in this order: CUBINET_PATH, `paths`, `images`. A folder's are taken in
 * name order, and those of other sets are ignored. */
typedef struct cubinet_options {
  size_t size;
  const char* name;         /* default: the lock's, else that of the program's first archive */
  const char* lock;         /* the text of a lock; without one, staleness cannot be seen */
  const char* const* paths; /* archives, or folders of *.cubinet files */
  size_t path_count;
  const cubinet_image* images;
  size_t image_count;
  const char* const* required; /* kernel names; NULL: all that are meant for the device */
  size_t required_count;
  uint32_t flags;
  void (*warn)(void* user, const char* message); /* default: stderr; must not call the set */
  void* warn_user;
  cubinet_miss_handler miss; /* with one, `required` defaults to none */
  void* miss_user;
  const char* trust; /* the text of .pub files; archives then need a signature by one of them */
} cubinet_options;

/* Reads the archives' directories. Does not touch CUDA. */
CUBINET_API cubinet_status cubinet_open(const cubinet_options* options, cubinet_set** set);

/* Unloads the set's kernels. None may be running, or be part of a live graph. */
CUBINET_API void cubinet_close(cubinet_set* set);

/* Loads one variant of each required kernel, or fails with every candidate's reason. Any call
 * below that takes a set and a device does this first. */
CUBINET_API cubinet_status cubinet_start(cubinet_set* set, int device);

/* Loads every usable variant of `kernel`, or of all kernels if it is NULL. If one fails, it loads
 * the rest and then fails. */
CUBINET_API cubinet_status cubinet_preload(cubinet_set* set, int device, const char* kernel);

/* For libraries built on this one: warns once, as the set does. In strict mode it fails instead. */
CUBINET_API cubinet_status cubinet_warn(cubinet_set* set, const char* message);

typedef struct cubinet_profile {
  size_t size;
  size_t cubins; /* artifacts loaded so far */
  size_t ptx;
  double open_seconds;
  double read_seconds; /* reading, checking and decompressing */
  double driver_seconds;
  const char* skipped; /* a line per skipped artifact; valid until this thread asks again */
} cubinet_profile;

CUBINET_API cubinet_status cubinet_get_profile(cubinet_set* set, int device,
                                               cubinet_profile* profile);

/* ---- Kernels ---- */

/* One variant on one device. It belongs to its set. */
typedef struct cubinet_kernel cubinet_kernel;

/* Loads the one variant that has these parameters. `implementation` may be NULL, and parameters
 * may be left out, as long as only one usable variant matches. An exact match wins over variants
 * with more parameters. */
CUBINET_API cubinet_status cubinet_find(cubinet_set* set, int device, const char* name,
                                        const char* implementation, const cubinet_param* params,
                                        size_t param_count, cubinet_kernel** kernel);

/* Lists the usable variants of a kernel without loading them. Fails if there is none. */
CUBINET_API cubinet_status cubinet_list(cubinet_set* set, int device, const char* name,
                                        cubinet_kernel* const** kernels, size_t* count);

/* What a kernel's PTX has shown of an argument, beyond its type. */
enum cubinet_argument_flags {
  CUBINET_ARGUMENT_FLOAT = 1,    /* a float or a double */
  CUBINET_ARGUMENT_INTEGER = 2,  /* an integer or a pointer */
  CUBINET_ARGUMENT_READ_ONLY = 4 /* the kernel writes nothing through it */
};

/* Describes the loaded artifact or, before loading, the one that will be tried first. If a fallback
 * takes other arguments, describing loads the variant. */
typedef struct cubinet_kernel_info {
  size_t size;
  const char* name;
  const char* implementation;
  const cubinet_param* params;
  size_t param_count;
  const char* target;
  const char* symbol;
  const char* archive;
  const uint32_t* argument_sizes;
  size_t argument_count;
  uint32_t registers;
  int loaded;
  double read_seconds;
  double driver_seconds;
  const char* const* argument_types; /* as C++ spells them; NULL if the archive has none */
  const uint32_t* argument_flags;    /* cubinet_argument_flags for each; NULL if none has any */
} cubinet_kernel_info;

CUBINET_API cubinet_status cubinet_describe(const cubinet_kernel* kernel,
                                            cubinet_kernel_info* info);

/* The value of one of the manifest's `constants`. If a fallback has another value, this loads the
 * variant, so the value is always that of the code that runs. */
CUBINET_API cubinet_status cubinet_constant(const cubinet_kernel* kernel, const char* name,
                                            int64_t* value);

/* Loads the kernel. `function`, unless NULL, receives its CUfunction. */
CUBINET_API cubinet_status cubinet_function(cubinet_kernel* kernel, void** function);

/* The device address and size of a __device__ or __constant__ variable that the kernel uses.
 * `symbol` is its name in the source, as in "sums::total", or its mangled name. */
CUBINET_API cubinet_status cubinet_global(cubinet_kernel* kernel, const char* symbol,
                                          void** address, size_t* size);

/* A tensor and the box that one TMA copy moves. Axes are outermost first, as in C and PyTorch. */
typedef struct cubinet_tiling {
  size_t size;
  const void* address;
  const char* type; /* of an element: "float16", "bfloat16", "float32", "uint8" and so on */
  uint32_t rank;
  uint64_t shape[5];
  uint64_t strides[5]; /* in elements; default: contiguous */
  uint32_t box[5];
  uint32_t swizzle; /* 32, 64 or 128 bytes; default: none */
} cubinet_tiling;

/* Writes the 128 bytes of a CUtensorMap for the kernel's device to `map`. Elements outside the
 * tensor read as zero. Use "uint8" for FP8. For interleaving or im2col, call the driver. */
CUBINET_API cubinet_status cubinet_tensor_map(cubinet_kernel* kernel, const cubinet_tiling* tiling,
                                              void* map);

/* The loader raises the kernel's limits on shared memory and cluster size as needed. It ignores
 * `dependent` during graph capture on drivers before 12.3, whose graphs have no such edge. */
typedef struct cubinet_launch_config {
  size_t size;
  uint32_t grid[3];  /* in each triple, y and z default to 1 */
  uint32_t block[3]; /* x defaults to the kernel's `threads` constant */
  uint32_t cluster[3];
  uint32_t shared_memory; /* default: the kernel's `shared_memory` constant */
  int dependent;          /* programmatic dependent launch; ignored for targets below 9.0 */
  void* stream;           /* default: the calling code's default stream */
} cubinet_launch_config;

/* `arguments` point to the kernel's arguments; their count and sizes must be the kernel's. */
CUBINET_API cubinet_status cubinet_launch(cubinet_kernel* kernel,
                                          const cubinet_launch_config* config,
                                          const void* const* arguments, const size_t* sizes,
                                          size_t count);

/* As in CUDA's own headers, stream 0 means the thread's stream to code that is compiled with this
 * macro, which nvcc's --default-stream per-thread defines. The library cannot see it. */
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
static inline cubinet_status cubinet_launch_per_thread(cubinet_kernel* kernel,
                                                       const cubinet_launch_config* config,
                                                       const void* const* arguments,
                                                       const size_t* sizes, size_t count) {
  cubinet_launch_config own;
  if (config && config->size == sizeof own && !config->stream) {
    own = *config;
    own.stream = (void*)2; /* CU_STREAM_PER_THREAD */
    config = &own;
  }
  return cubinet_launch(kernel, config, arguments, sizes, count);
}
#define cubinet_launch cubinet_launch_per_thread
#endif

/* Looks up a driver function by its exported name, so that launchers need not link CUDA. */
CUBINET_API cubinet_status cubinet_driver_symbol(const char* name, void** address);

#ifdef __cplusplus
}
#endif

#endif
