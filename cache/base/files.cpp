#include "cache/base/files.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>

#include "cache/base/text.h"

namespace kernary {

namespace fs = std::filesystem;

namespace {

using ReadBuffer = std::array<char, 1 << 14>;

/// Empty at the end of the file.
std::string_view read_some(int descriptor, ReadBuffer& buffer, std::string_view name) {
  while (true) {
    const ssize_t count = ::read(descriptor, buffer.data(), buffer.size());
    if (count >= 0) return {buffer.data(), static_cast<std::size_t>(count)};
    if (errno != EINTR) fail_on_file("read", name);
  }
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

void fail_on_file(std::string_view action, const fs::path& path) {
  const std::string cause = std::generic_category().message(errno);
  fail(ErrorCode::io, "cannot {} {}: {}", action, path.string(), cause);
}

std::string read_file(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail_on_file("read", path);
  std::string content;
  ReadBuffer buffer;
  while (true) {
    const std::string_view piece = read_some(file.get(), buffer, path.native());
    if (piece.empty()) return content;
    content += piece;
  }
}

bool TextReader::append_to(std::string& text) {
  ReadBuffer buffer;
  std::string_view piece = read_some(descriptor_, buffer, name_);
  if (piece.empty()) return false;
  if (std::exchange(is_at_start_, false) &&
      (piece.starts_with("\xFF\xFE") || piece.starts_with("\xFE\xFF"))) {
    fail("{} is in UTF-16; save it as UTF-8", name_);
  }
  if (piece.find('\0') != std::string_view::npos) {
    fail("{} is not a text file, or is in UTF-16: it has a NUL byte", name_);
  }
  while (!piece.empty()) {
    if (std::exchange(follows_return_, false) && piece.front() == '\n') piece.remove_prefix(1);
    const std::size_t end = piece.find('\r');
    text += piece.substr(0, end);
    if (end == std::string_view::npos) break;
    text += '\n';
    follows_return_ = true;
    piece.remove_prefix(end + 1);
  }
  return true;
}

std::string TextReader::read_all(const Limit& bytes) {
  const auto check = [&](std::size_t size) {
    if (size > bytes.most) fail("{}: {}", name_, bytes.complaint());
  };
  std::string text;
  if (struct stat status{}; ::fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode)) {
    check(status.st_size);
    text.reserve(status.st_size);
  }
  while (append_to(text)) check(text.size());
  if (constexpr std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark)) {
    text.erase(0, mark.size());
  }
  return text;
}

std::string read_text_file(const fs::path& path, const Limit& bytes) {
  // A plain open of a named pipe would wait for ever for a writer. This gives one a while to come.
  constexpr int writer_timeout_ms = 2000;
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) fail_on_file("read", path);
  pollfd wanted{file.get(), POLLIN, 0};
  const bool is_silent = ::poll(&wanted, 1, writer_timeout_ms) == 0;
  if (::fcntl(file.get(), F_SETFL, 0) != 0) fail_on_file("read", path);
  std::string text = TextReader(file.get(), path).read_all(bytes);
  if (is_silent && text.empty())
    fail(ErrorCode::io, "{} is a pipe that nothing writes to", path.string());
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

fs::path link_target(fs::path path) {
  constexpr int most_links = 40;  // As in Linux.
  std::error_code error;
  for (int links = 0; fs::is_symlink(path, error); ++links) {
    const fs::path next = fs::read_symlink(path, error);
    errno = error ? error.value() : ELOOP;
    if (error || links == most_links) fail_on_file("follow", path);
    path = path.parent_path() / next;
  }
  return path;
}

Replacement::Replacement(fs::path destination) {
  std::error_code ignored;
  const fs::file_status status = fs::status(destination, ignored);
  if (destination.empty()) fail("the path of an output file is empty");
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    fail(ErrorCode::io, "cannot write {}: it is not a regular file", destination.string());
  }
  destination_ = link_target(std::move(destination));
  temporary_ = destination_.parent_path() / fmt::format(".kernary-{:08x}", std::random_device()());
  // What replaces a file stays private until it has that file's permissions.
  const mode_t mode = fs::exists(status) ? 0600 : 0666;
  file_ = Descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file_) fail_on_file("write", destination_);
}

Replacement::~Replacement() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void Replacement::write(std::string_view bytes) {
  if (!write_all(file_.get(), bytes)) fail_on_file("write", destination_);
}

void Replacement::copy_permissions() const {
  struct stat old{};
  if (::stat(destination_.c_str(), &old) != 0) return;
  constexpr auto same_owner = static_cast<uid_t>(-1);
  const bool keeps_group = ::fchown(file_.get(), old.st_uid, old.st_gid) == 0 ||
                           ::fchown(file_.get(), same_owner, old.st_gid) == 0;
  // File systems without access lists or modes refuse these calls, and then nothing is lost.
  constexpr const char* acl_name = "system.posix_acl_access";
  std::string acl(XATTR_SIZE_MAX, '\0');
  const ssize_t size = ::getxattr(destination_.c_str(), acl_name, acl.data(), acl.size());
  if (size > 0) {
    ::fsetxattr(file_.get(), acl_name, acl.data(), size, 0);
  } else {
    ::fremovexattr(file_.get(), acl_name);  // The folder's default list may have given it one.
  }
  // Another group than the old file's gets no more than everybody had.
  const mode_t withheld = keeps_group ? 0 : S_IRWXG & ~(old.st_mode << 3);
  ::fchmod(file_.get(), old.st_mode & ACCESSPERMS & ~withheld);
}

void Replacement::commit() {
  copy_permissions();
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

void require_writable(const fs::path& path) { const Replacement probe(path); }

void require_creatable(const fs::path& path) {
  const fs::path file = link_target(path);
  fs::path folder = file.parent_path();
  std::error_code ignored;
  if (!file.has_filename() || folder.empty() || fs::exists(folder, ignored)) {
    return require_writable(path);
  }
  while (folder.has_relative_path() && !fs::exists(folder, ignored)) folder = folder.parent_path();
  if (::access((folder / ".").c_str(), W_OK) != 0) fail_on_file("write", path);
}

fs::path make_folder_for(const fs::path& file) {
  fs::path folder = link_target(file).parent_path();
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) fail(ErrorCode::io, "cannot create {}: {}", folder.string(), error.message());
  return folder;
}

void refuse_to_overwrite(const fs::path& input, const fs::path& output) {
  std::error_code ignored;
  if (fs::equivalent(input, output, ignored)) {
    fail("the output {} is also an input; choose another name", output.string());
  }
}

}  // namespace kernary
