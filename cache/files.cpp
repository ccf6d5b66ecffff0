#include "cache/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>

#include "cache/text.h"

namespace kernary {

namespace fs = std::filesystem;

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

void fail_on_file(std::string_view action, const fs::path& path) {
  const std::string cause = std::generic_category().message(errno);
  fail("cannot {} {}: {}", action, path.string(), cause);
}

std::string read_file(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail_on_file("read", path);
  std::string content;
  std::array<char, 1 << 14> buffer{};
  while (const ssize_t count = ::read(file.get(), buffer.data(), buffer.size())) {
    if (count < 0 && errno != EINTR) fail_on_file("read", path);
    if (count > 0) content.append(buffer.data(), count);
  }
  return content;
}

std::string read_text_file(const fs::path& path) {
  std::string text = read_file(path);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{} is in UTF-16; save it as UTF-8", path.string());
  }
  if (text.find('\0') != std::string::npos) fail("{} is not a text file", path.string());
  if (constexpr std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark)) {
    text.erase(0, mark.size());
  }
  return text;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

Replacement::Replacement(fs::path destination) : destination_(std::move(destination)) {
  std::error_code ignored;
  const fs::file_status status = fs::status(destination_, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    fail("cannot write {}: it is not a regular file", destination_.string());
  }
  if (fs::exists(status) && fs::is_symlink(destination_, ignored)) {
    destination_ = fs::canonical(destination_);
  }
  temporary_ = destination_.parent_path() / fmt::format(".kernary-{:08x}", std::random_device()());
  file_ = Descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file_) fail_on_file("write", destination_);
}

Replacement::~Replacement() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void Replacement::write(std::string_view bytes) {
  if (!write_all(file_.get(), bytes)) fail_on_file("write", destination_);
}

void Replacement::commit() {
  if (::fsync(file_.get()) != 0 || ::rename(temporary_.c_str(), destination_.c_str()) != 0) {
    fail_on_file("write", destination_);
  }
  temporary_.clear();
}

void replace_file(const fs::path& path, std::string_view content) {
  Replacement file(path);
  file.write(content);
  file.commit();
}

}  // namespace kernary
