#include "cache/store/weights_file.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <random>
#include <system_error>
#include <thread>
#include <vector>

#include "cache/base/files.h"
#include "cache/base/fork.h"
#include "cache/base/hash.h"
#include "cache/base/text.h"
#include "cache/store/parallel.h"

namespace kernary {

namespace fs = std::filesystem;

namespace {

constexpr std::size_t chunk_bytes = std::size_t{1} << 20;
/// More would only compete for the memory's bandwidth.
constexpr unsigned most_hashing_threads = 8;

/// Both hashes of a file are hashes of the hashes of its chunks, so that threads share the work.
template <class Hash>
auto hashes_of_chunks(std::string_view mapped, Hash hash) {
  std::vector<decltype(hash(mapped))> hashes((mapped.size() + chunk_bytes - 1) / chunk_bytes);
  const unsigned threads = std::min(std::thread::hardware_concurrency(), most_hashing_threads);
  for_each_in_parallel(hashes.size(), threads, [&](std::size_t i) {
    const std::string_view chunk = mapped.substr(i * chunk_bytes, chunk_bytes);
#ifdef MADV_POPULATE_READ
    // One call in place of many page faults. Linux before 5.14 refuses it, which does no harm.
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it changes no byte.
    ::madvise(const_cast<char*>(chunk.data()), chunk.size(), MADV_POPULATE_READ);
#endif
    hashes[i] = hash(chunk);
  });
  return hashes;
}

std::int64_t fast_checksum_of(std::string_view mapped) {
  const auto xxh3 = [](std::string_view chunk) {
    return static_cast<std::int64_t>(XXH3_64bits(chunk.data(), chunk.size()));
  };
  Hasher hasher;
  for (const std::int64_t checksum : hashes_of_chunks(mapped, xxh3)) hasher.add(checksum);
  return hasher.checksum();
}

std::string digest_of_file(std::string_view mapped) {
  // It picks the vector code for this CPU. Should it fail, the portable code is as right.
  [[maybe_unused]] const int status = [] {
    const ForkShield shield;
    return sodium_init();
  }();
  const auto blake2b = [](std::string_view chunk) {
    Digest digest{};
    crypto_generichash_blake2b(digest.data(), digest.size(),
                               reinterpret_cast<const unsigned char*>(chunk.data()), chunk.size(),
                               nullptr, 0);
    return digest;
  };
  Hasher hasher;
  for (const Digest& digest : hashes_of_chunks(mapped, blake2b)) hasher.add(view_of(digest));
  return hasher.digest();
}

[[noreturn]] void fail_on_weights(ErrorCode code, std::string_view action, const fs::path& file) {
  const std::string cause = std::generic_category().message(errno);
  fail(code, "cannot {} the weights {}: {}", action, file.string(), cause);
}

/// Returns how many bytes there were. Linux caches a file in pages as large as its writes, and huge
/// pages make a model's products a tenth faster.
std::size_t pour(const ByteSource& source, const Descriptor& file, const fs::path& name) {
  constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
  std::size_t size = 0;
  std::string page;
  const auto flush = [&] {
    if (!write_all(file.get(), page)) fail_on_weights(ErrorCode::io, "write", name);
    size += page.size();
    page.clear();
  };
  source([&](std::string_view piece) {
    while (!piece.empty()) {
      const std::string_view part = piece.substr(0, huge_page_bytes - page.size());
      page += part;
      piece.remove_prefix(part.size());
      if (page.size() == huge_page_bytes) flush();
    }
  });
  flush();
  return size;
}

std::shared_ptr<const char> map_whole(const Descriptor& file, std::size_t size,
                                      const fs::path& name) {
  if (size == 0) return nullptr;
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) {
    fail_on_weights(errno == ENOMEM ? ErrorCode::out_of_memory : ErrorCode::load, "map", name);
  }
  ::madvise(start, size, MADV_HUGEPAGE);  // Only advice, which most file systems ignore.
  return {static_cast<const char*>(start), [start, size](const char*) { ::munmap(start, size); }};
}

void require_size(const struct stat& status, const fs::path& file, const WeightsRecord& record) {
  if (S_ISREG(status.st_mode) && status.st_size == record.bytes) return;
  fail(ErrorCode::damaged,
       "the weights {} are cut off, or are another file: there are {} bytes in place of {}",
       file.string(), status.st_size, record.bytes);
}

void require_contents(std::string_view bytes, const fs::path& file, const WeightsRecord& record,
                      MappedWeights::Check kind) {
  if (kind == MappedWeights::Check::digest ? digest_of_file(bytes) != record.digest
                                           : fast_checksum_of(bytes) != record.fast_checksum) {
    fail(ErrorCode::damaged, "the weights {} are damaged or altered; copy or build them again",
         file.string());
  }
}

/// The time of the last change, which unlike that of the last write cannot be set back.
std::int64_t version_of(const struct stat& status) {
  return (status.st_ctim.tv_sec * 1'000'000'000) + status.st_ctim.tv_nsec;
}

}  // namespace

std::string weights_file_name(const WeightsRecord& record) {
  // A digest from a forged row must not lead out of the folder.
  if (record.digest.size() != 2 * sizeof(Digest) ||
      record.digest.find_first_not_of("0123456789abcdef") != std::string::npos) {
    fail(ErrorCode::damaged, "the record of the weights {} is damaged", abbreviated(record.key));
  }
  return record.digest + ".safetensors";
}

WeightsRecord write_weights(const fs::path& folder, std::string key, const ByteSource& source,
                            Durability durability) {
  const fs::path draft = folder / fmt::format(".kernary-{:08x}", std::random_device()());
  // Read-only, because writing over a file that is mapped would harm the processes that use it.
  const Descriptor file(::open(draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0444));
  if (!file) fail_on_weights(ErrorCode::io, "write", draft);
  try {
    const std::size_t size = pour(source, file, draft);
    const std::shared_ptr<const char> start = map_whole(file, size, draft);
    const std::string_view bytes(start.get(), size);
    WeightsRecord record{.key = std::move(key),
                         .digest = digest_of_file(bytes),
                         .fast_checksum = fast_checksum_of(bytes),
                         .bytes = std::ssize(bytes)};
    const fs::path destination = folder / weights_file_name(record);
    if ((durability == Durability::synced && ::fsync(file.get()) != 0) ||
        ::rename(draft.c_str(), destination.c_str()) != 0) {
      fail_on_weights(ErrorCode::io, "write", destination);
    }
    return record;
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
}

void copy_weights(const fs::path& file, const fs::path& folder, const WeightsRecord& record) {
  try {
    const MappedWeights there(folder / weights_file_name(record), record,
                              MappedWeights::Check::digest);
  } catch (const Error&) {
    const MappedWeights original(file, record, MappedWeights::Check::digest);
    write_weights(folder, record.key, [&](const ByteSink& sink) { sink(original.bytes()); });
  }
}

struct MappedWeights::Watch {
  fs::path name;
  WeightsRecord record;
  Check check;
  Descriptor file;
  ino_t inode;
  std::atomic<std::int64_t> checked_version;
};

MappedWeights::MappedWeights(const fs::path& file, const WeightsRecord& record, Check kind) {
  // Without O_NONBLOCK, a pipe in the file's place would be waited for.
  Descriptor opened(::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!opened && errno == ENOENT) {
    fail(ErrorCode::load, "the weights {} are missing; ship them in their bundle's folder",
         file.string());
  }
  if (!opened || ::fstat(opened.get(), &status) != 0) {
    fail_on_weights(ErrorCode::load, "open", file);
  }
  require_size(status, file, record);
  size_ = static_cast<std::size_t>(status.st_size);
  start_ = map_whole(opened, size_, file);
  require_contents(bytes(), file, record, kind);
  watch_.reset(new Watch{file, record, kind, std::move(opened), status.st_ino, version_of(status)});
}

void MappedWeights::require_unchanged() const {
  struct stat status{};
  // A host that closes all of its descriptors leaves nothing to watch.
  if (!watch_ || ::fstat(watch_->file.get(), &status) != 0 || status.st_ino != watch_->inode)
    return;
  require_size(status, watch_->name, watch_->record);
  if (version_of(status) == watch_->checked_version) return;
  require_contents(bytes(), watch_->name, watch_->record, watch_->check);
  watch_->checked_version = version_of(status);
}

MappedWeights::MappedWeights(const ByteSource& source) {
  const fs::path name = "in memory";
  const Descriptor file(::memfd_create("kernary-weights", MFD_CLOEXEC));
  if (!file) fail_on_weights(ErrorCode::io, "keep", name);
  size_ = pour(source, file, name);
  start_ = map_whole(file, size_, name);
}

}  // namespace kernary
