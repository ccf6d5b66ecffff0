#include "cache/support/limits.h"

#include "cache/support/text.h"

namespace kernary {

std::string Limit::complaint() const {
  return fmt::format("there are more than {} {}, which is the limit", most, things);
}

void Limit::refuse() const { throw Error(complaint()); }

}  // namespace kernary
