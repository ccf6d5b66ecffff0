// The C functions on ops.

#include <kernary/current_stream.h>
#include <kernary/invocation.h>

#include <algorithm>
#include <memory>

#include "cache/base/text.h"
#include "runtime/api/thread_lookup.h"
#include "runtime/c_api/arguments.h"
#include "runtime/c_api/boundary.h"
#include "runtime/dispatch/small_buffer.h"

namespace kernary::c_api {
namespace {

struct OwnedResult : DLManagedTensorVersioned {
  OwnedResult(const Invocation& call, const Invocation::Output& output)
      : DLManagedTensorVersioned{.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}},
        tensor(call.make_tensor(output)) {
    manager_ctx = this;
    deleter = [](DLManagedTensorVersioned* self) {
      delete static_cast<OwnedResult*>(self->manager_ctx);
    };
    dl_tensor = to_dlpack_tensor(tensor, tensor.data());
  }

  Tensor tensor;
};

void run_for_results(const Invocation& call, std::span<DLManagedTensorVersioned*> results) {
  try {
    SmallBuffer<void*, 16> memory(results.size());
    for (std::size_t i = 0; const Invocation::Output& output : call.outputs()) {
      if (!output.is_new) continue;
      results[i] = new OwnedResult(call, output);
      memory.all[i] = results[i]->dl_tensor.data;
      ++i;
    }
    call.run(memory.all);
  } catch (...) {
    for (auto*& result : results) kernary_result_free(std::exchange(result, nullptr));
    throw;
  }
}

[[gnu::noinline]] void call_in_steps(const Op& op, const ConvertedArguments& arguments,
                                     ThreadLookup lookup,
                                     std::span<DLManagedTensorVersioned*> results,
                                     std::size_t* result_count) {
  Invocation call = lookup.go_on(op, arguments.all());
  if (!call.is_ready()) [[unlikely]] {
    arguments.validate();
    call.prepare();
  }
  const std::size_t count = call.new_output_count();
  if (count > results.size()) {
    if (result_count != nullptr) *result_count = count;
    fail("{}: the call has {} result{}, but the capacity is {}", op.name(), count,
         count == 1 ? "" : "s", results.size());
  }
  run_for_results(call, results.first(count));
  if (result_count != nullptr) *result_count = count;
}

}  // namespace

extern "C" {

KERNARY_API kernary_error* kernary_op_open(const kernary_cache* cache, const char* name,
                                           kernary_op** op) {
  return guarded([&] {
    kernary_op*& handle = cleared(op, "op");
    handle = new kernary_op{required(cache, "cache")->cache.op(required(name, "name"))};
  });
}

KERNARY_API void kernary_op_free(kernary_op* op) { delete op; }

[[gnu::flatten]] KERNARY_API kernary_error* kernary_op_call(const kernary_op* op,
                                                            const kernary_argument* arguments,
                                                            size_t argument_count,
                                                            DLManagedTensorVersioned** results,
                                                            size_t capacity, size_t* result_count) {
  return guarded([&] {
    if (result_count != nullptr) *result_count = 0;
    const std::span places = array_of(results, capacity, "results");
    std::ranges::fill(places, nullptr);
    const ConvertedArguments converted(arguments, argument_count);
    const ThreadLookup lookup(required(op, "op")->op, converted.all());
    if (lookup.try_run(converted.all())) return;
    call_in_steps(op->op, converted, lookup, places, result_count);
  });
}

KERNARY_API void kernary_result_free(DLManagedTensorVersioned* result) {
  if (result != nullptr && result->deleter != nullptr) result->deleter(result);
}

KERNARY_API kernary_error* kernary_op_ready(const kernary_op* op, const kernary_argument* arguments,
                                            size_t argument_count, bool* is_ready) {
  return guarded([&] {
    *required(is_ready, "is_ready") = false;
    const ConvertedArguments converted(arguments, argument_count);
    Invocation call(required(op, "op")->op, converted.all());
    if (!call.is_ready()) converted.validate();
    *is_ready = call.try_prepare();
  });
}

KERNARY_API kernary_error* kernary_synchronize(DLDevice device, void* stream) {
  return guarded(
      [&] { synchronize(Stream(device_from(device), std::bit_cast<std::int64_t>(stream))); });
}

}  // extern "C"
}  // namespace kernary::c_api
