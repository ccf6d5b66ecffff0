#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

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
  using Shared = std::shared_ptr<const Artifact>;

  /// Why a program is built.
  struct Purpose {
    std::string_view call;    ///< For the log.
    bool is_upgrade = false;  ///< The call has a slower kernel already, and does not wait.
  };

  /// All must outlive it. `remote` may be null, and `log` empty.
  Builder(Driver& driver, LocalCache& cache, std::span<const std::unique_ptr<Store>> bundles,
          Remote* remote, Log log)
      : driver_(driver), cache_(cache), bundles_(bundles), remote_(remote), log_(std::move(log)) {}

  [[nodiscard]] bool can_compile(const Program& program) const;
  /// Null if it would take a compile.
  Shared find_cached(const Program& program);

  // These two throw a `CompileError`. A failure is not remembered.
  Shared build(const Program& program, std::string_view call);
  /// An artifact for each program, after `find_cached` has been asked for each. Compiles on all the
  /// allowed cores, or for an upgrade on one.
  std::vector<Shared> build_all(std::span<const Program> programs, Purpose purpose);

  /// Those for upgrades are counted apart.
  [[nodiscard]] std::uint64_t compiles() const { return compiles_; }
  [[nodiscard]] std::uint64_t upgrades() const { return upgrades_; }

 private:
  [[nodiscard]] Compiler& compiler_for(const Program& program) const {
    return driver_.compiler_for(program.target.device_type(), program.sources.get());
  }
  Shared in_memory(const Program& program);
  std::optional<Artifact> stored(const Program& program);
  Shared keep(Artifact artifact);
  void build_in_parallel(std::span<const Program* const> programs, Purpose purpose);
  Shared build_missing(const Program& program, Purpose purpose);
  Shared build_or_join(const Program& program, Purpose purpose);
  Shared build_once(const Program& program, Purpose purpose);
  Artifact compile(const Program& program, Purpose purpose);

  Driver& driver_;
  LocalCache& cache_;
  std::span<const std::unique_ptr<Store>> bundles_;
  Remote* remote_;
  Log log_;
  std::mutex mutex_;
  // These two are by program digest.
  std::map<std::string, Shared> built_;
  PerProcess<std::map<std::string, std::shared_future<Shared>>> being_built_;
  std::atomic<std::uint64_t> compiles_ = 0;
  std::atomic<std::uint64_t> upgrades_ = 0;
};

/// The compiles that any cache in this process has started, upgrades apart, for the test kit.
struct CompileHistory {
  std::uint64_t count = 0;
  std::string last_purpose;
};
CompileHistory compile_history();

}  // namespace kernary
