#include "cache/remote/circuit_breaker.h"

#include "cache/base/environment.h"
#include "cache/base/fork.h"
#include "cache/base/text.h"
#include "cache/remote/blob_store.h"

namespace kernary::remote {

bool CircuitBreaker::attempt(const std::function<void()>& request) {
  if (Clock::now() < reads_resume_.load()) return false;
  const ForkWindow window;
  try {
    request();
    return true;
  } catch (const WriteRefused& refusal) {
    writes_resume_ = Clock::now() + rest_;
    warn_once(warned_,
              fmt::format("not uploading to the remote {}: {}", server_name_, refusal.what()));
  } catch (const Outage& outage) {
    reads_resume_ = writes_resume_ = Clock::now() + rest_;
    warn_once(warned_,
              fmt::format("going on without the remote {}: {}", server_name_, outage.what()));
  }
  return false;
}

}  // namespace kernary::remote
