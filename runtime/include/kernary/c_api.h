/* Kernary's C API, in C99. docs/c.md is the guide. Link with `pkg-config --libs kernary`.
 *
 * Handles: A `kernary_cache` finds, loads and builds kernels. A `kernary_op` is one of its ops, and
 * keeps the cache's state alive, so the two may be freed in either order.
 *
 * Errors: A function that can fail returns a `kernary_error*`: NULL on success, and otherwise an
 * error that the caller must free. After a failure the function has handed out nothing else to
 * free. No C++ exception leaves this API.
 *
 * Ownership: Whatever you pass in is only borrowed until the function returns, except for embedded
 * bundles and callbacks, which must last until the cache and its ops are freed. A GPU also uses a
 * tensor's memory until its stream has run the call. Whatever you are handed is yours, to give once
 * to its `kernary_*_free` function, each of which accepts NULL. A string or array inside it lives
 * as long as it does. Text is UTF-8, ending in a zero.
 *
 * Threads: Any number of threads may use one handle at once, and so may a forked child. Free a
 * handle only when no thread is using it. Anything may be freed on any thread.
 *
 * Versions: Values and signatures never change. A struct gains members only at its end, and only if
 * it has a `struct_size` or the library hands it out by pointer.
 */
#ifndef KERNARY_C_API_H
#define KERNARY_C_API_H

/* NOLINTBEGIN(modernize-use-using, performance-enum-size): this header is C. */

#include <kernary/dlpack/dlpack.h>
#include <kernary/export.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In case the program has included a DLPack header from before 1.0. */
struct DLManagedTensorVersioned;

/* The library's version, such as "1.2.3". */
KERNARY_API const char* kernary_version(void);

/* Errors */

typedef enum kernary_code {
  KERNARY_OK = 0,
  KERNARY_ERROR_INVALID_ARGUMENT = 1, /* A call, an option or an input file is wrong. */
  KERNARY_ERROR_MISS = 2,             /* No kernel serves the call, and it may not wait for one. */
  KERNARY_ERROR_COMPILE = 3,          /* A kernel does not compile, or there is no compiler. */
  KERNARY_ERROR_LOAD = 4,             /* A kernel or its weights exist, but cannot be loaded. */
  KERNARY_ERROR_BAD_DATA = 5,         /* A kernel met a value such as an index out of range. */
  KERNARY_ERROR_OUT_OF_MEMORY = 6,
  KERNARY_ERROR_IO = 7,        /* A file cannot be read or written. */
  KERNARY_ERROR_DAMAGED = 8,   /* A stored file fails its checks. */
  KERNARY_ERROR_UNTRUSTED = 9, /* A signature is missing, or is not by a trusted key. */
  KERNARY_ERROR_DEVICE = 10,   /* The GPU or its driver is missing, or has failed. */
  KERNARY_ERROR_INTERRUPTED = 11,
  KERNARY_ERROR_INTERNAL = 12 /* A fault in Kernary. */
} kernary_code;

typedef struct kernary_error kernary_error;

/* For NULL, these two give KERNARY_OK and "". */
KERNARY_API kernary_code kernary_error_code(const kernary_error* error);
KERNARY_API const char* kernary_error_message(const kernary_error* error);
KERNARY_API void kernary_error_free(kernary_error* error);

/* Caches */

/* What a call does when no guard matches it. */
typedef enum kernary_on_miss {
  KERNARY_ON_MISS_COMPILE = 0,    /* Waits for its kernel to be built. */
  KERNARY_ON_MISS_BACKGROUND = 1, /* Starts the build, and fails with KERNARY_ERROR_MISS. */
  KERNARY_ON_MISS_ERROR = 2,      /* Fails with KERNARY_ERROR_MISS. No compiler is ever started. */
  KERNARY_ON_MISS_FALLBACK = 3    /* The same, and asking whether a call is ready remembers a no. */
} kernary_on_miss;

typedef struct kernary_bytes {
  const void* data;
  size_t size;
} kernary_bytes;

/* Does the units of work from `begin` up to `end`. */
typedef void (*kernary_work)(const void* job, int64_t begin, int64_t end);

/* Set `struct_size` to its `sizeof`. A member that is zero or NULL takes its default. */
typedef struct kernary_cache_options {
  size_t struct_size;
  /* Bundle files. Default, if none is embedded either: KERNARY_BUNDLES. */
  const char* const* bundles;
  size_t bundle_count;
  /* The contents of bundle files. */
  const kernary_bytes* embedded_bundles;
  size_t embedded_bundle_count;
  /* Kernel files, or folders of them. */
  const char* const* kernels;
  size_t kernel_count;
  /* Public keys, each a file or its text, of which one must have signed every bundle and all that
   * comes from the remote. Default: KERNARY_TRUST. */
  const char* const* trust;
  size_t trust_count;
  int32_t on_miss;     /* A `kernary_on_miss`. */
  int32_t threads;     /* The most threads for one call. Default: all allowed cores. */
  const char* dir;     /* The writable cache. Default: KERNARY_CACHE_DIR, or the XDG folder. */
  uint64_t cache_size; /* Its limit in bytes. Default: KERNARY_CACHE_SIZE, or 2 GB. */
  const char* record;  /* A file to append each distinct call to. Default: KERNARY_RECORD. */
  const char* remote;  /* "redis://HOST:PORT". Default: KERNARY_REMOTE. */
  const char* sign;    /* The secret key for uploads, a file or its text. Default: KERNARY_SIGN. */
  bool allow_unsigned; /* Consent to a remote with no key. Default: KERNARY_ALLOW_UNSIGNED. */

  /* The callbacks get `context` first. Any thread may call them, and they must return normally. */
  void* context;
  /* Is told of each miss and compile. */
  void (*log)(void* context, const char* message);
  /* Memory for results, or NULL if there is none. Give both functions or neither. `release` and
   * `context` must last until every result is freed. */
  void* (*allocate)(void* context, size_t bytes, DLDevice device);
  void (*release)(void* context, void* memory, DLDevice device);
  /* Must call `work(job, begin, end)` on ranges that cover 0 to `count` once, on any threads, and
   * return when all are done. A range shorter than `grain` is not worth a thread. */
  void (*parallel_for)(void* context, int64_t count, int64_t grain, kernary_work work,
                       const void* job);
} kernary_cache_options;

typedef struct kernary_cache kernary_cache;

/* `options` may be NULL. Fails if a bundle, a kernel file or a key cannot be read or trusted. */
KERNARY_API kernary_error* kernary_cache_open(const kernary_cache_options* options,
                                              kernary_cache** cache);
KERNARY_API void kernary_cache_free(kernary_cache* cache);

/* Loads the kernel of a call in the notation, such as "neg(f32[7])". Waits for a compile if one is
 * needed and allowed. */
KERNARY_API kernary_error* kernary_cache_preload(const kernary_cache* cache, const char* call);
/* Loads every entry of every bundle that the device can run. */
KERNARY_API kernary_error* kernary_cache_preload_bundles(const kernary_cache* cache,
                                                         DLDevice device);
/* Returns when no background build or upload is left. */
KERNARY_API kernary_error* kernary_cache_wait(const kernary_cache* cache);

typedef struct kernary_stats {
  uint64_t hits;
  uint64_t misses;
  uint64_t compiles;
} kernary_stats;

KERNARY_API kernary_error* kernary_cache_stats(const kernary_cache* cache, kernary_stats* stats);

/* Arguments */

typedef enum kernary_argument_type {
  KERNARY_ARGUMENT_NONE = 0,
  KERNARY_ARGUMENT_TENSOR = 1,
  KERNARY_ARGUMENT_TENSORS = 2,
  KERNARY_ARGUMENT_BOOL = 3,
  KERNARY_ARGUMENT_INT = 4,
  KERNARY_ARGUMENT_INTS = 5,
  KERNARY_ARGUMENT_FLOAT = 6,
  KERNARY_ARGUMENT_STRING = 7,
  KERNARY_ARGUMENT_DTYPE = 8,
  KERNARY_ARGUMENT_DEVICE = 9,
  KERNARY_ARGUMENT_STREAM = 10
} kernary_argument_type;

/* One argument of a call. Fill it in yourself, or use the functions below. */
typedef struct kernary_argument {
  const char* name; /* NULL for a positional argument. Named ones come last. */
  int32_t type;     /* A `kernary_argument_type`, which says which member of `value` is set. */
  bool read_only;   /* Makes it an error for the call to write to these tensors. */
  union {
    const DLTensor* tensor; /* NULL is none. */
    struct {
      const DLTensor* const* items; /* A NULL item is none. */
      size_t count;
    } tensors;
    bool boolean;
    int64_t integer;
    struct {
      const int64_t* items;
      size_t count;
    } integers;
    double real;
    const char* string;
    DLDataType dtype;
    DLDevice device;
    struct {
      DLDevice device;
      void* handle; /* A `cudaStream_t` or `CUstream`. */
    } stream;
  } value;
} kernary_argument;

KERNARY_API kernary_argument kernary_arg_none(const char* name);
KERNARY_API kernary_argument kernary_arg_tensor(const char* name, const DLTensor* tensor);
KERNARY_API kernary_argument kernary_arg_tensors(const char* name, const DLTensor* const* items,
                                                 size_t count);
KERNARY_API kernary_argument kernary_arg_bool(const char* name, bool value);
KERNARY_API kernary_argument kernary_arg_int(const char* name, int64_t value);
KERNARY_API kernary_argument kernary_arg_ints(const char* name, const int64_t* items, size_t count);
KERNARY_API kernary_argument kernary_arg_float(const char* name, double value);
KERNARY_API kernary_argument kernary_arg_string(const char* name, const char* value);
KERNARY_API kernary_argument kernary_arg_dtype(const char* name, DLDataType dtype);
KERNARY_API kernary_argument kernary_arg_device(const char* name, DLDevice device);
/* The CUDA stream to run on, in place of the default one. It may stand anywhere in the call. */
KERNARY_API kernary_argument kernary_arg_stream(DLDevice device, void* handle);

/* Calls */

typedef struct kernary_op kernary_op;

/* Fails if there is no such op. Keep the handle: getting one costs more than a call. */
KERNARY_API kernary_error* kernary_op_open(const kernary_cache* cache, const char* name,
                                           kernary_op** op);
KERNARY_API void kernary_op_free(kernary_op* op);

/* Runs a call, and stores each result that it allocates in `results`, in order. Results that go to
 * the argument named "out", and arguments that the op changes, are not among them.
 *
 * `result_count` may be NULL. It gets the number of results, even if that is more than `capacity`,
 * in which case the call fails before it runs. The unused places of `results` are set to NULL. */
KERNARY_API kernary_error* kernary_op_call(const kernary_op* op, const kernary_argument* arguments,
                                           size_t argument_count,
                                           struct DLManagedTensorVersioned** results,
                                           size_t capacity, size_t* result_count);
/* Calls the result's `deleter`. A DLPack consumer that takes the result over does that itself. */
KERNARY_API void kernary_result_free(struct DLManagedTensorVersioned* result);

/* Whether the call can run with no wait for a compiler. Under KERNARY_ON_MISS_BACKGROUND, a no
 * starts the build. The tensors need no data. */
KERNARY_API kernary_error* kernary_op_ready(const kernary_op* op, const kernary_argument* arguments,
                                            size_t argument_count, bool* is_ready);

/* Waits for a CUDA stream. Fails if its work failed, or if a kernel on it reported bad data. */
KERNARY_API kernary_error* kernary_synchronize(DLDevice device, void* stream);

/* Explanations */

/* One reason why a call does not match a guard. */
typedef struct kernary_difference {
  const char* argument; /* "" if the field belongs to the whole call. */
  const char* field;    /* Such as "dtype", "sizes" or "target". */
  const char* expected; /* What the guard or its entry has. */
  const char* actual;   /* What the call or this machine has. */
  const char* message;  /* All of that in one line. */
} kernary_difference;

/* What would become of a call. */
typedef struct kernary_explanation {
  bool hit;
  const char* call;   /* In the notation, with names and defaults filled in. */
  const char* guard;  /* The guard that matched, or else the nearest. "" if the op has no entry. */
  const char* origin; /* The bundle, cache file or remote that holds the guard. */
  const kernary_difference* differences;
  size_t difference_count;
  /* The results, and then the arguments that the op changes. Their `data` is NULL. */
  const DLTensor* outputs;
  size_t output_count;
} kernary_explanation;

/* These two look a call up, and compile, load and run nothing. The tensors need no data. */
KERNARY_API kernary_error* kernary_op_explain(const kernary_op* op,
                                              const kernary_argument* arguments,
                                              size_t argument_count,
                                              kernary_explanation** explanation);
KERNARY_API kernary_error* kernary_cache_explain(const kernary_cache* cache, const char* call,
                                                 kernary_explanation** explanation);
KERNARY_API void kernary_explanation_free(kernary_explanation* explanation);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using, performance-enum-size) */

#endif
