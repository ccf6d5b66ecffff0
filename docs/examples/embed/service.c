/* A sentence-embedding service that needs no Python, PyTorch or compiler.
 *
 * Each line of input is a request: sentences of token ids, with semicolons between them. The answer
 * is a line with each sentence's vector, or one line that starts with "error:". */

#define _POSIX_C_SOURCE 200809L

#include <kernary/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sentences, each padded to the length of the longest. */
typedef struct {
  int64_t shape[2];
  int64_t* ids;
  int64_t* mask;
} Batch;

/* Finds the batch's shape, and fills its arrays if it has any. False if the text is malformed. */
static bool scan(const char* text, Batch* batch) {
  int64_t row = 0;
  int64_t column = 0;
  while (true) {
    text += strspn(text, " \t\r\n");
    if (*text == ';' || *text == '\0') {
      if (column == 0) return false;
      batch->shape[0] = ++row;
      column = 0;
      if (*text++ == '\0') return true;
      continue;
    }
    char* end = NULL;
    const int64_t id = strtoll(text, &end, 10);
    if (end == text) return false;
    if (batch->ids != NULL) {
      batch->ids[(row * batch->shape[1]) + column] = id;
      batch->mask[(row * batch->shape[1]) + column] = 1;
    }
    if (++column > batch->shape[1]) batch->shape[1] = column;
    text = end;
  }
}

static void print_rows(const DLTensor* vectors) {
  const float* numbers = (const float*)((const char*)vectors->data + vectors->byte_offset);
  for (int64_t row = 0; row < vectors->shape[0]; ++row) {
    for (int64_t i = 0; i < vectors->shape[1]; ++i) printf("%s%.7g", i == 0 ? "" : " ", *numbers++);
    printf("\n");
  }
}

static void embed_batch(const kernary_op* embed, Batch* batch) {
  const DLTensor ids = {.data = batch->ids,
                        .device = {kDLCPU, 0},
                        .ndim = 2,
                        .dtype = {kDLInt, 64, 1},
                        .shape = batch->shape};
  DLTensor mask = ids;
  mask.data = batch->mask;
  const kernary_argument arguments[] = {kernary_arg_tensor("ids", &ids),
                                        kernary_arg_tensor("mask", &mask)};
  DLManagedTensorVersioned* vectors = NULL;
  kernary_error* error = kernary_op_call(embed, arguments, 2, &vectors, 1, NULL);
  if (error == NULL) {
    print_rows(&vectors->dl_tensor);
  } else {
    printf("error: ");
    for (const char* c = kernary_error_message(error); *c != '\0'; ++c) {
      putchar(*c == '\n' ? ' ' : *c);
    }
    printf("\n");
  }
  kernary_result_free(vectors);
  kernary_error_free(error);
}

static void answer(const kernary_op* embed, const char* request) {
  Batch batch = {{0, 0}, NULL, NULL};
  if (!scan(request, &batch)) {
    puts("error: give token ids, with semicolons between sentences");
    return;
  }
  batch.ids = calloc(batch.shape[0], batch.shape[1] * sizeof(int64_t));
  batch.mask = calloc(batch.shape[0], batch.shape[1] * sizeof(int64_t));
  if (batch.ids == NULL || batch.mask == NULL) {
    puts("error: the request is too large");
  } else {
    scan(request, &batch);
    embed_batch(embed, &batch);
  }
  free(batch.ids);
  free(batch.mask);
}

int main(int count, char** words) {
  if (count != 2) {
    fprintf(stderr, "usage: service BUNDLE\n");
    return 2;
  }
  const char* bundle = words[1];
  const kernary_cache_options options = {.struct_size = sizeof options,
                                         .bundles = &bundle,
                                         .bundle_count = 1,
                                         .on_miss = KERNARY_ON_MISS_ERROR};
  kernary_cache* cache = NULL;
  kernary_op* embed = NULL;
  kernary_error* error = kernary_cache_open(&options, &cache);
  /* So that missing or damaged weights stop the service now, and not its first request. */
  if (error == NULL) error = kernary_cache_preload_bundles(cache, (DLDevice){kDLCPU, 0});
  if (error == NULL) error = kernary_op_open(cache, "embed", &embed);
  kernary_cache_free(cache);
  if (error != NULL) {
    fprintf(stderr, "service: %s\n", kernary_error_message(error));
    kernary_error_free(error);
    return 1;
  }

  char* request = NULL;
  size_t capacity = 0;
  while (getline(&request, &capacity, stdin) != -1) {
    answer(embed, request);
    fflush(stdout);
  }
  free(request);
  kernary_op_free(embed);
  return 0;
}
