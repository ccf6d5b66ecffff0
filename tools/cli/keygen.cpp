#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/store/signing.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"

namespace kernary::cli {
namespace {

void create_key_file(const std::string& path, const std::string& key, mode_t mode) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file && errno == EEXIST) fail("{} exists, and a key is never overwritten", path);
  if (!file) fail_on_file("write", path);
  if (write_all(file.get(), key + "\n") && ::fsync(file.get()) == 0) return;
  const int cause = errno;
  ::unlink(path.c_str());
  errno = cause;
  fail_on_file("write", path);
}

}  // namespace

Exit keygen(const Common& common, const std::string& name) {
  if (!std::filesystem::path(name).has_filename()) fail("a key needs a name, such as release");
  const SecretKey key = SecretKey::generate();
  const std::string secret_file = name + ".key";
  const std::string public_file = name + ".pub";
  create_key_file(secret_file, key.text(), 0600);
  try {
    create_key_file(public_file, key.public_key().text(), 0666);
  } catch (const Error&) {
    ::unlink(secret_file.c_str());
    throw;
  }
  if (common.json) {
    say_json({{"secret_file", secret_file},
              {"public_file", public_file},
              {"public_key", key.public_key().text()}});
  } else {
    say(fmt::format("{}: keep it secret, and give it to --sign\n{}: give it to --trust",
                    secret_file, public_file));
  }
  return Exit::yes;
}

}  // namespace kernary::cli
