/* Serves a call from a bundle, and explains a call that the bundle does not cover.
 * Usage: example BUNDLE */

#include <kernary/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kernary_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "error %d: %s\n", (int)kernary_error_code(error), kernary_error_message(error));
  kernary_error_free(error);
  exit(EXIT_FAILURE);
}

/* A contiguous tensor of floats on the CPU. */
static DLTensor floats(void* data, uint8_t bits, int32_t rank, int64_t* shape) {
  const DLTensor tensor = {.data = data,
                           .device = {kDLCPU, 0},
                           .ndim = rank,
                           .dtype = {kDLFloat, bits, 1},
                           .shape = shape};
  return tensor;
}

static void add_bias(const kernary_op* add) {
  float rows[] = {1, 2, 3, 4, 5, 6};
  float bias[] = {10, 20, 30};
  int64_t shape[] = {2, 3};
  const DLTensor x = floats(rows, 32, 2, shape);
  const DLTensor b = floats(bias, 32, 1, &shape[1]);
  const kernary_argument arguments[] = {kernary_arg_tensor(NULL, &x), kernary_arg_tensor(NULL, &b),
                                        kernary_arg_float("alpha", 2)};
  DLManagedTensorVersioned* result = NULL;
  check(kernary_op_call(add, arguments, 3, &result, 1, NULL));

  const float* sums = result->dl_tensor.data;
  for (int i = 0; i < 6; ++i) printf(i < 5 ? "%g " : "%g\n", sums[i]);
  kernary_result_free(result);
}

static void explain_doubles(const kernary_op* add) {
  int64_t shape[] = {2, 3};
  const DLTensor x = floats(NULL, 64, 2, shape);
  const DLTensor b = floats(NULL, 32, 1, &shape[1]);
  const kernary_argument arguments[] = {kernary_arg_tensor(NULL, &x), kernary_arg_tensor(NULL, &b),
                                        kernary_arg_float("alpha", 2)};
  kernary_explanation* why = NULL;
  check(kernary_op_explain(add, arguments, 3, &why));
  printf("%s is a %s\n", why->call, why->hit ? "hit" : "miss");
  for (size_t i = 0; i < why->difference_count; ++i) printf("  %s\n", why->differences[i].message);
  kernary_explanation_free(why);
}

int main(int count, char** words) {
  if (count != 2) {
    fprintf(stderr, "usage: example BUNDLE\n");
    return EXIT_FAILURE;
  }
  const char* bundles[] = {words[1]};
  const kernary_cache_options options = {.struct_size = sizeof options,
                                         .bundles = bundles,
                                         .bundle_count = 1,
                                         .on_miss = KERNARY_ON_MISS_ERROR};
  kernary_cache* cache = NULL;
  kernary_op* add = NULL;
  check(kernary_cache_open(&options, &cache));
  check(kernary_op_open(cache, "add", &add));

  add_bias(add);
  explain_doubles(add);

  kernary_op_free(add);
  kernary_cache_free(cache);
  return EXIT_SUCCESS;
}
