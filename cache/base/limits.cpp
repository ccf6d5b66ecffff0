#include "cache/base/limits.h"

#include "cache/base/text.h"

namespace kernary {

std::string Limit::complaint() const {
  return fmt::format("there are more than {} {}, which is the limit", most, things);
}

void Limit::refuse() const { throw Error(complaint()); }

}  // namespace kernary
