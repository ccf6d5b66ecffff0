#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>

#include "cache/base/fork.h"
#include "cache/remote/remote.h"
#include "cache/store/local_cache.h"
#include "compiler/driver/driver.h"

namespace kernary {

/// Gets the artifact for a program: from memory, from a store, or last of all from a compiler.
/// Safe to share between threads. Among all the threads and processes that share a writable cache
/// or a remote, one compiles a program while the rest wait for it.
class Builder {
 public:
  using Log = std::function<void(std::string_view)>;

  /// All must outlive it. `remote` may be null, and `log` empty.
  Builder(Driver& driver, LocalCache& cache, std::span<const std::unique_ptr<Store>> bundles,
          Remote* remote, Log log)
      : driver_(driver), cache_(cache), bundles_(bundles), remote_(remote), log_(std::move(log)) {}

  /// Null if it would take a compile.
  std::shared_ptr<const Artifact> find_cached(const Program& program);
  /// Throws a `CompileError`. A failure is not remembered. `purpose` is for the log.
  std::shared_ptr<const Artifact> build(const Program& program, std::string_view purpose);

  /// The specialised variant, unless its size has been seen to keep changing.
  Variant choose(std::vector<Variant> variants);

  [[nodiscard]] std::uint64_t compiles() const { return compiles_; }

 private:
  using Shared = std::shared_ptr<const Artifact>;

  std::optional<Artifact> stored(const Program& program);
  Shared keep(Artifact artifact);
  Shared build_or_join(const Program& program, std::string_view purpose);
  Shared build_once(const Program& program, std::string_view purpose);
  Artifact compile(const Program& program, std::string_view purpose);
  bool is_worth_compiling(const Program& specialized);

  Driver& driver_;
  LocalCache& cache_;
  std::span<const std::unique_ptr<Store>> bundles_;
  Remote* remote_;
  Log log_;
  std::mutex mutex_;
  // These two are by program digest.
  std::map<std::string, Shared> built_;
  PerProcess<std::map<std::string, std::shared_future<Shared>>> being_built_;
  std::map<std::string, std::set<std::string>> families_;  ///< The programs allowed in each.
  std::atomic<std::uint64_t> compiles_ = 0;
};

/// The compiles that any cache in this process has started, for the test kit.
struct CompileHistory {
  std::uint64_t count = 0;
  std::string last_purpose;
};
CompileHistory compile_history();

}  // namespace kernary
