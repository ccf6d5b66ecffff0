#include "compiler/frontend/safetensors.h"

#include <fcntl.h>
#include <kernary/tensor_meta.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "cache/base/checked.h"
#include "cache/base/hash.h"
#include "cache/base/interruption.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

std::int64_t count_from(const nlohmann::json& json) {
  if (!json.is_number_unsigned() || json.get<std::uint64_t>() > INT64_MAX) {
    fail("a size or an offset is not a count");
  }
  return json.get<std::int64_t>();
}

/// Nothing if Kernary lacks the dtype, which matters only if a graph asks for that tensor.
std::optional<Safetensors::Entry> entry_from(const nlohmann::json& json, std::uint64_t data_start,
                                             std::uint64_t file_size) {
  const auto& name = json.at("dtype").get_ref<const std::string&>();
  const auto* row = std::ranges::find(dtype_table, name, &DTypeInfo::safetensors_name);
  if (row == dtype_table.end() || json.at("shape").size() > max_rank) return std::nullopt;
  std::vector<std::int64_t> sizes;
  auto bytes = static_cast<std::int64_t>(row->bytes);
  for (const nlohmann::json& size : json.at("shape")) {
    bytes = checked_multiply(bytes, sizes.emplace_back(count_from(size)));
  }
  const std::int64_t begin = count_from(json.at("data_offsets").at(0));
  const std::int64_t end = count_from(json.at("data_offsets").at(1));
  if (end - begin != bytes) fail("a tensor's offsets do not fit its shape");
  if (std::cmp_greater(end, file_size - data_start)) fail("it ends in the middle of its tensors");
  return Safetensors::Entry{row->dtype, std::move(sizes), data_start + begin,
                            static_cast<std::uint64_t>(bytes)};
}

}  // namespace

Safetensors::Safetensors(std::filesystem::path path)
    : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!file_ || ::fstat(file_.get(), &status) != 0) fail_on_file("read the weights in", path_);
  size_ = status.st_size;
  const auto refuse = [&](const char* cause) {
    fail(ErrorCode::damaged, "{} is not a whole safetensors file: {}", path_.string(), cause);
  };
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  try {
    read_header();
  } catch (const Error& error) {
    refuse(error.what());
  } catch (const nlohmann::json::exception& error) {
    refuse(error.what());
  }
}

void Safetensors::read_header() {
  std::uint64_t length = 0;
  if (size_ < sizeof length) fail("it has no header");
  std::memcpy(&length, read(0, sizeof length).data(), sizeof length);
  if (length > size_ - sizeof length) fail("it ends in the middle of its header");
  limits::weights_header_bytes.check(length);
  const auto limit_depth = [](int depth, auto /*event*/, const nlohmann::json& /*value*/) {
    limits::nesting.check(depth);
    return true;
  };
  const std::string text = read(sizeof length, length);
  const auto header = nlohmann::json::parse(text, limit_depth);
  for (const auto& [name, json] : header.get_ref<const nlohmann::json::object_t&>()) {
    if (name == "__metadata__") continue;
    if (auto entry = entry_from(json, sizeof length + length, size_)) {
      entries_.emplace(name, std::move(*entry));
    }
  }
}

const Safetensors::Entry& Safetensors::operator[](const std::string& name) const {
  if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
  std::vector<std::string_view> names;
  for (const auto& [known, entry] : entries_) names.emplace_back(known);
  fail("{} has no tensor '{}' of a dtype that Kernary knows{}", path_.string(), printable(name),
       suggestion(name, names));
}

std::string Safetensors::read(std::uint64_t offset, std::uint64_t bytes) const {
  std::string content(bytes, '\0');
  for (std::uint64_t done = 0; done < bytes;) {
    const ssize_t count =
        ::pread(file_.get(), &content[done], bytes - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail_on_file("read the weights in", path_);
    if (count == 0) fail(ErrorCode::damaged, "{} was cut short while it was read", path_.string());
    done += std::max<ssize_t>(count, 0);
  }
  return content;
}

std::string Safetensors::digest() const {
  constexpr std::uint64_t piece = 1 << 20;
  Digest digest{};
  crypto_generichash_state state{};
  if (::sodium_init() < 0) fail(ErrorCode::internal, "libsodium cannot start");
  ::crypto_generichash_init(&state, nullptr, 0, digest.size());
  for (std::uint64_t at = 0; at < size_; at += piece) {
    throw_if_interrupted();
    const std::string bytes = read(at, std::min(piece, size_ - at));
    ::crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(bytes.data()),
                                bytes.size());
  }
  ::crypto_generichash_final(&state, digest.data(), digest.size());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace kernary
