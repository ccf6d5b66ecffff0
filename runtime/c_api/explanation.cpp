#include <deque>
#include <string>
#include <vector>

#include "runtime/c_api/arguments.h"
#include "runtime/c_api/boundary.h"

namespace kernary::c_api {
namespace {

/// The C struct, with all that it points to.
class OwnedExplanation : public kernary_explanation {
 public:
  explicit OwnedExplanation(Explanation found) : kernary_explanation{}, found_(std::move(found)) {
    for (const Difference& each : found_.differences) {
      differences_.push_back({each.argument.c_str(), keep(std::string(to_string(each.field))),
                              each.expected.c_str(), each.actual.c_str(), keep(to_string(each))});
    }
    for (const TensorMeta& meta : found_.outputs)
      outputs_.push_back(to_dlpack_tensor(meta, nullptr));
    hit = found_.hit;
    call = found_.call.c_str();
    guard = found_.guard.c_str();
    origin = found_.origin.c_str();
    differences = differences_.data();
    difference_count = differences_.size();
    outputs = outputs_.data();
    output_count = outputs_.size();
  }

 private:
  const char* keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }

  Explanation found_;
  std::deque<std::string> texts_;
  std::vector<kernary_difference> differences_;
  std::vector<DLTensor> outputs_;
};

}  // namespace

extern "C" {

KERNARY_API kernary_error* kernary_op_explain(const kernary_op* op,
                                              const kernary_argument* arguments,
                                              size_t argument_count,
                                              kernary_explanation** explanation) {
  return guarded([&] {
    kernary_explanation*& handle = cleared(explanation, "explanation");
    const ConvertedArguments converted(arguments, argument_count);
    converted.validate();
    handle = new OwnedExplanation(required(op, "op")->op.explain(converted.all()));
  });
}

KERNARY_API kernary_error* kernary_cache_explain(const kernary_cache* cache, const char* call,
                                                 kernary_explanation** explanation) {
  return guarded([&] {
    kernary_explanation*& handle = cleared(explanation, "explanation");
    handle = new OwnedExplanation(required(cache, "cache")->cache.explain(required(call, "call")));
  });
}

KERNARY_API void kernary_explanation_free(kernary_explanation* explanation) {
  delete static_cast<OwnedExplanation*>(explanation);
}

}  // extern "C"
}  // namespace kernary::c_api
