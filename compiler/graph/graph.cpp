#include "compiler/graph/graph.h"

#include <algorithm>
#include <tuple>

#include "cache/base/text.h"

namespace kernary {

const Node::Access& Node::access(std::string_view argument, std::int64_t item) const {
  // The items of a list stand together, in order.
  const auto first = std::ranges::find(accesses, argument, &Access::argument);
  const auto end = std::partition_point(
      first, accesses.end(), [&](const Access& each) { return each.argument == argument; });
  const auto found = std::ranges::lower_bound(first, end, item, {}, &Access::item);
  if (found == end) fail(ErrorCode::internal, "a call has no tensor {}", argument);
  return *found;
}

}  // namespace kernary
