#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>

#include "cache/base/files.h"
#include "tests/support/sandbox.h"

namespace kernary::test {

/// A fork that runs a function, and exits with what that returns. Killed with this object.
class Child {
 public:
  /// The status if the function throws or fails an assertion.
  static constexpr int failed = 99;

  explicit Child(const std::function<int()>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void signal(int number) const;
  /// Waits for its status and its standard error.
  Output finish();

 private:
  Descriptor errors_;
  pid_t process_ = 0;
};

/// Runs the function in many processes that all start at one moment. Gives the sum of their
/// statuses, and all of their standard error.
Output run_together(int count, const std::function<int()>& body);

/// Polls. Throws at a limit so generous that only a hang reaches it.
void await(const std::function<bool()>& condition);

/// What the function writes to standard error, by line.
std::vector<std::string> warnings_of(const std::function<void()>& body);

/// Calls `neg` on that many elements, and checks them all.
void expect_to_negate(const Cache& cache, std::int64_t count = 3);

/// Does so with a new cache, and returns how many compiles that took.
int compiles_to_negate(CacheOptions options = {});

std::vector<std::string> names_in(const fs::path& folder);

/// Its compilers start, and then wait for `open_the_gate`.
class GatedCompilers : public Sandbox {
 public:
  GatedCompilers();

  static void await_compilers(std::int64_t count);
  static void open_the_gate() { write("open", ""); }
};

}  // namespace kernary::test
